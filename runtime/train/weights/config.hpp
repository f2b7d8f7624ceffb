#pragma once

// What config.json says of a model's data. The keys are timm's, and an object "ringside" has what those cannot say.

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include <ringside/weights.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/loader/batch_info.hpp"

namespace ringside::train {

/// What a model is given, as far as its weights depend on that.
struct DataTraits {
  DataTraits() = default;
  explicit DataTraits(const detail::BatchInfo& info);

  /// Blank for a data set of the user's.
  pipeline::Origin origin;
  /// Before any normalisation.
  SampleSpec spec;
  /// The files that no output may replace.
  std::vector<base::NamedPath> inputs;
};

/// The model's own configuration, with the data's class names and preprocessing.
nlohmann::json describe_model(const WeightScheme& scheme, const DataTraits& data);

/// As `Weights::transform`.
std::string transform_in(const nlohmann::json& config);

/// Throws if the weights would misread this data, and returns warnings where they only may. With `scores`, the head is
/// to be used as it is.
std::vector<std::string> check_data_fits(const Weights& weights, const DataTraits& data, bool scores);

}  // namespace ringside::train
