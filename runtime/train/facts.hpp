#pragma once

// What ranks must agree on in order to train together, as JSON objects. Checkpoints store the facts of the data and of
// the training, so those keys and values are a part of that format and never change.

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include <ringside/trainer.hpp>

#include "collectives/control/control_plane.hpp"
#include "pipeline/loader/batch_info.hpp"

namespace ringside::train {

/// Such as "the global batch" for "global_batch". A key that has no label is its own.
std::string label_of(const std::string& key);

nlohmann::json model_facts(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire);
nlohmann::json training_facts(const Optimizer& optimizer, const TrainerOptions& options);
/// The facts that decide which samples a step gets.
nlohmann::json data_facts(const detail::BatchInfo& info);

/// Calls `session::agree` with these labels. Collective.
void agree_on(collectives::ControlPlane& control, const std::string& phase, const nlohmann::json& facts);

}  // namespace ringside::train
