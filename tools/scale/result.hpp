#pragma once

// The result of a scaling study is JSON, so that a saved one is shown by the same code as a fresh one.

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <string>
#include <vector>

namespace ringside::scale {

constexpr int kScalingVersion = 1;

/// The parts of a step that every report has.
inline constexpr std::array kStepParts{"compute", "optimizer", "input", "copy", "all_reduce", "straggler", "other"};

/// Those, and then any other that takes time in the report of one of these runs.
std::vector<std::string> parts_of(const nlohmann::json& runs);
/// A part's figure among a report's `shares` or a run's `points_lost`; 0 if it has none, and NaN if it is unknown.
double figure_of(const nlohmann::json& parts, const std::string& part);
/// "all-reduce" for "all_reduce".
std::string part_name(std::string part);

/// The samples a second of a report or a run, after warm-up if that is known.
double speed_of(const nlohmann::json& report);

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

/// Adds a `comparison`, and returns whether every run of both is within `tolerance` of the saved one's speed or above.
bool compare_scaling(nlohmann::json& result, const nlohmann::json& saved, double tolerance);

/// A titled table, whose first row holds the headings.
struct Sheet {
  std::string title{};
  std::vector<std::vector<std::string>> rows{};
  /// How to read it, for the page.
  std::string note{};
};

/// The tables that the terminal and the page both show.
std::vector<Sheet> sheets_of(const nlohmann::json& result);
/// Failures, warnings and the largest run's advice, in sentences.
std::vector<std::string> remarks_of(const nlohmann::json& result);

std::string scaling_text(const nlohmann::json& result);
std::string scaling_csv(const nlohmann::json& result);

}  // namespace ringside::scale
