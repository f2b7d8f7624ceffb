#pragma once

// The result of a scaling study is JSON, so that a saved one is shown by the same code as a fresh one.

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <string>
#include <vector>

#include "platform/base/source.hpp"

namespace ringside::scale {

/// The parts of a step, as a report names them.
inline constexpr std::array kStepParts{"compute", "optimizer", "input", "copy", "all_reduce", "straggler", "other"};

/// The samples a second of some repeats of one run.
struct Speeds {
  double slowest;
  double median;
  double fastest;

  [[nodiscard]] double spread() const { return (fastest - slowest) / median; }
};

Speeds speeds_of(const std::vector<nlohmann::json>& reports);

/// Makes a result from each rank count's repeated reports, with the fewest ranks first.
nlohmann::json summarise_runs(const std::vector<std::vector<nlohmann::json>>& reports);

/// Throws an `InputError` if it is damaged, or of another version.
nlohmann::json read_scaling(const base::Source& source);

/// Adds a `comparison`, and returns whether every run of both is within `tolerance` of the saved one's speed or above.
bool compare_scaling(nlohmann::json& result, const nlohmann::json& saved, double tolerance);

/// A titled table, whose first row holds the headings.
struct Sheet {
  std::string title{};
  std::vector<std::vector<std::string>> rows{};
};

/// The tables that the terminal and the page both show.
std::vector<Sheet> sheets_of(const nlohmann::json& result);
/// Failures, warnings and the largest run's advice, in sentences.
std::vector<std::string> remarks_of(const nlohmann::json& result);

std::string scaling_text(const nlohmann::json& result);
std::string scaling_csv(const nlohmann::json& result);
/// One page that loads nothing.
std::string scaling_html(const nlohmann::json& result);

}  // namespace ringside::scale
