#include "runtime/train/groups.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::train {
namespace {

void check_settings(const ParameterGroup& group) {
  for (const float value : {group.rate_factor.value_or(0), group.weight_decay.value_or(0)}) {
    if (value >= 0 && std::isfinite(value)) continue;
    throw InputError(fmt::format("the rate's factor and the weight decay of '{}' must be 0 or more, not {}",
                                 base::printable(group.pattern), value));
  }
}

[[noreturn]] void refuse_pattern(const std::string& pattern, const std::vector<Parameter>& parameters,
                                 const WeightScheme& scheme) {
  const std::string anywhere = '*' + pattern + '*';
  bool would_match = false;
  std::vector<std::string> starts;
  for (const Parameter& parameter : parameters) {
    const std::string name = names_of(parameter.name, scheme).back().name;
    would_match = would_match || (!pattern.empty() && matches(anywhere, name));
    const std::string start = name.substr(0, name.find('.'));
    if (starts.empty() || starts.back() != start) starts.push_back(start);
  }
  throw InputError(fmt::format(
      "the pattern '{}' matches no parameter: their names start with {}{}", base::printable(pattern),
      base::excerpt(fmt::to_string(fmt::join(starts, ", ")), 200),
      would_match ? fmt::format(". To find it anywhere in a name, write '{}'", base::printable(anywhere)) : ""));
}

}  // namespace

bool matches(const std::string& pattern, const std::string& name) {
  const std::string parts_below = pattern + (pattern.ends_with('.') ? "*" : ".*");
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 || fnmatch(parts_below.c_str(), name.c_str(), 0) == 0;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, name); });
}

std::vector<WeightScheme::Alias> names_of(const std::string& name, const WeightScheme& scheme) {
  const auto found = scheme.aliases.find(name);
  if (found == scheme.aliases.end()) return {{name}};
  const WeightScheme::Alias& alias = found->second;
  if (scheme.optional_prefix.empty() || !alias.name.starts_with(scheme.optional_prefix)) return {{name}, alias};
  return {{name}, alias, {alias.name.substr(scheme.optional_prefix.size()), alias.transposed}};
}

std::vector<Treatment> apply_groups(const Model& model, const std::vector<ParameterGroup>& groups) {
  const std::vector<Parameter> parameters = model.parameters();
  std::vector<Treatment> treatments(parameters.size());
  if (groups.empty()) return treatments;
  const WeightScheme scheme = model.weight_scheme();
  for (const ParameterGroup& group : groups) {
    check_settings(group);
    const auto is_meant = [&](const WeightScheme::Alias& alias) { return matches(group.pattern, alias.name); };
    bool has_matched = false;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (std::ranges::none_of(names_of(parameters[index].name, scheme), is_meant)) continue;
      has_matched = true;
      Treatment& treatment = treatments[index];
      treatment = {.frozen = group.frozen.value_or(treatment.frozen),
                   .rate_factor = group.rate_factor.value_or(treatment.rate_factor),
                   .weight_decay = group.weight_decay ? group.weight_decay : treatment.weight_decay};
    }
    if (!has_matched) refuse_pattern(group.pattern, parameters, scheme);
  }
  if (std::ranges::all_of(treatments, &Treatment::frozen))
    throw InputError("every parameter is frozen, so there is nothing to train");
  return treatments;
}

std::string describe_groups(const std::vector<ParameterGroup>& groups) {
  std::vector<std::string> parts;
  for (const ParameterGroup& group : groups) {
    std::string& text = parts.emplace_back(base::printable(group.pattern));
    if (group.frozen) text += *group.frozen ? " frozen" : " trained";
    if (group.rate_factor) text += fmt::format(" rate x{}", *group.rate_factor);
    if (group.weight_decay) text += fmt::format(" decay {}", *group.weight_decay);
  }
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace ringside::train
