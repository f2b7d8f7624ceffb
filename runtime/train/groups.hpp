#pragma once

// Decides how each parameter is trained.

#include <optional>
#include <string>
#include <vector>

#include <ringside/model.hpp>
#include <ringside/optimizer.hpp>

namespace ringside::train {

/// What the groups come to for one parameter.
struct Treatment {
  bool frozen = false;
  float rate_factor = 1;
  /// Empty for the optimizer's own.
  std::optional<float> weight_decay{};

  bool operator==(const Treatment&) const = default;
};

/// As `ParameterGroup::pattern` says.
bool matches(const std::string& pattern, const std::string& name);
bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

/// The names that a tensor may have in a file, and which patterns are tried on: its own comes first.
std::vector<WeightScheme::Alias> names_of(const std::string& name, const WeightScheme& scheme);

/// One for each of the model's parameters. Throws if a pattern matches none, or if all are frozen.
std::vector<Treatment> apply_groups(const Model& model, const std::vector<ParameterGroup>& groups);

/// Such as "layer1 frozen; fc rate x10". Checkpoints hold it.
std::string describe_groups(const std::vector<ParameterGroup>& groups);

}  // namespace ringside::train
