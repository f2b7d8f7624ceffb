#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "platform/base/standard_streams.hpp"

namespace ringside::scale {

/// Which program to measure, on how many ranks, and how often.
struct ScalingStudy {
  static constexpr int kMaxRanks = 16'384;

  std::vector<int> rank_counts{1, 2};
  /// Runs on each rank, and calls `report` on a trainer or on a `DataParallel`.
  std::vector<std::string> command{};
  /// The command is `ringside train`, which can be told its batch and its length.
  bool built_in = true;
  /// The options of `train` that name a place to write, with those places. Each run is given a new one of its own.
  std::vector<std::pair<std::string, std::filesystem::path>> output_folders{};
  std::vector<std::pair<std::string, std::filesystem::path>> output_files{};
  std::vector<std::string> mpirun_options{};
  std::size_t batch_per_rank = 128;
  /// Set for strong scaling.
  std::optional<std::size_t> global_batch{};
  /// By default, as many as the largest run can give every rank.
  std::optional<int> cores_per_rank{};
  int repeats = 3;
  bool ablate = false;
  bool tune = false;
  /// Is told of each run before it starts, in a line that ends with a newline.
  std::function<void(std::string_view line)> on_progress = base::print_progress;
};

/// Launches each run through mpirun, one after another, and returns the result that docs/reference/reports.md
/// describes. A run that fails is listed among its `failures`. Throws an `InputError` if even the smallest finds its
/// input bad.
nlohmann::json measure_scaling(const ScalingStudy& study);

}  // namespace ringside::scale
