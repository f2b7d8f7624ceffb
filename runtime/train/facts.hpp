#pragma once

// What ranks must agree on in order to train together, as JSON objects. Checkpoints store the facts of the data and of
// the training, so those keys and values are a part of that format and never change.

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <string>
#include <vector>

#include <ringside/trainer.hpp>

#include "collectives/control/control_plane.hpp"
#include "pipeline/loader/batch_info.hpp"

namespace ringside::train {

/// In the order of `Schedule`'s enumerators.
inline constexpr std::array kScalings{"none", "linear", "sqrt"};
inline constexpr std::array kDecays{"none", "cosine", "step", "linear"};

/// Such as "the global batch" for "global_batch". A key that has no label is its own.
std::string label_of(const std::string& key);
/// Such as "the global batch was 128, and is now 256".
std::string difference(const std::string& key, const nlohmann::json& theirs, const nlohmann::json& own);

nlohmann::json model_facts(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire);
nlohmann::json training_facts(const Optimizer& optimizer, const TrainerOptions& options);
/// The facts that decide which samples a step gets.
nlohmann::json data_facts(const detail::BatchInfo& info);
/// What a checkpoint or a loader's saved state holds of the data: those facts, and the parts of the fingerprint.
nlohmann::json data_record(const detail::BatchInfo& info);
/// Throws unless what was `saved` under that name has the same record, apart from samples that are damaged in one.
void require_same_data(const std::string& name, const nlohmann::json& own_record, const nlohmann::json& saved);

/// Calls `session::agree` with these labels. Collective.
void agree_on(collectives::ControlPlane& control, const std::string& phase, const nlohmann::json& facts);

}  // namespace ringside::train
