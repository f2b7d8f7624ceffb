#pragma once

// Ranks that differ in these would hang in a collective, or quietly drift apart.

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include <ringside/trainer.hpp>

#include "collectives/group.hpp"
#include "pipeline/delivery.hpp"

namespace ringside {

// Facts are an object. Checkpoints store those of the data and the training, so their keys and values are a part of
// that format, and never change. Messages take their words from `label_of`.

/// Such as "the global batch" for "global_batch". A key that has no label is its own.
std::string label_of(const std::string& key);

nlohmann::json model_facts(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire);
nlohmann::json training_facts(const Optimizer& optimizer, const TrainerOptions& options);
/// Those that decide which samples a step gets.
nlohmann::json data_facts(const detail::Delivery& delivery);

/// The keys that both have, and whose values differ, with the most telling first.
std::vector<std::string> differing_facts(const nlohmann::json& own, const nlohmann::json& other);

/// Collective. Throws, on every rank, an error that names a difference.
void agree(Group& group, const std::string& phase, const nlohmann::json& facts);

/// The first of the ranks' objections that is not empty, naming its rank unless all have it. Collective.
std::string first_objection(Group& group, const std::string& phase, const std::string& objection);

/// As `agree`, for a loader. Also checks that it gives this rank its own shard.
void agree_on_data(Group& group, const detail::Delivery& delivery);

}  // namespace ringside
