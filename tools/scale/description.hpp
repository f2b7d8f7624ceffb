#pragma once

// A run in words, for a reader who was not there.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringside/report.hpp>

namespace ringside::scale {

using Facts = std::vector<std::pair<std::string, std::string>>;

/// "8 NVIDIA H100 GPUs" or "2 CPU ranks".
std::string devices_of(const Report& report);
/// The model's name, or failing that its size.
std::string model_of(const Report& report);
Facts hardware_of(const Report& report);
/// What was trained, and with what outcome.
Facts workload_of(const Report& report);

/// Both are empty for a name that they do not know.
std::string meaning_of_part(std::string_view part);
std::string meaning_of_verdict(std::string_view verdict);

}  // namespace ringside::scale
