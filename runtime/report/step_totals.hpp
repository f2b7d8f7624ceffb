#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringside/loader.hpp>
#include <ringside/report.hpp>

#include "runtime/report/histogram.hpp"

namespace ringside::report {

/// What a rank's finished steps add up to.
struct StepTotals {
  /// How many of the latest steps' waits are kept, to be compared between ranks.
  static constexpr std::size_t kKeptWaits = 4096;

  struct Epoch {
    std::uint64_t epoch = 0;
    double samples = 0;
    double seconds = 0;
    double loss_sum = 0;
    double scored = 0;
  };

  /// The steps that were not warm-up.
  struct Steady {
    std::uint64_t steps = 0;
    std::uint64_t samples = 0;
    TimeShares parts{};
    double seconds = 0;
    /// The part of `parts.other` that checkpoints took, and the time of the passes that waited for launches.
    double saving = 0;
    double launch_bound = 0;
  };

  /// In which training stood still, by the host's clock.
  struct Pauses {
    double saving = 0;
    double evaluating = 0;
  };

  /// Adds one step, with all its waiting for other ranks under `all_reduce`.
  void add(const TimeShares& step, std::size_t step_samples, bool warm_up);
  /// The steady steps, or all of them while there are none.
  [[nodiscard]] Steady typical() const { return steady.steps != 0 ? steady : Steady{steps, samples, parts, seconds}; }
  /// The shares of those steps' time, with the waiting for other ranks split by `straggling`.
  [[nodiscard]] TimeShares shares(double straggling) const;

  /// The steps before this run, which a resume has skipped.
  std::uint64_t first_step = 0;
  std::uint64_t steps = 0;
  std::uint64_t replayed = 0;
  std::uint64_t skipped = 0;
  std::uint64_t samples = 0;
  std::size_t global_batch = 0;
  /// Of the last step, if the loop says.
  std::optional<double> loss{};
  TimeShares parts{};
  double seconds = 0;
  Steady steady{};
  /// By the host's clock, with pauses left out.
  double wall_seconds = 0;
  /// Only those between two steps.
  Pauses pauses{};
  /// For which the copy stream and the reduce stream were busy, hidden or not.
  double copying = 0;
  double reducing = 0;
  std::uint64_t reductions = 0;
  Histogram step_seconds{};
  std::vector<float> waits{};
  std::vector<Epoch> epochs{};
  /// Of the latest training batch's loader.
  LoaderStatistics loader{};
  int workers = 0;
  PinStatus memory{};
  std::vector<std::string> warnings{};
  /// The damaged samples that it has replaced.
  std::set<std::uint64_t> skipped_samples{};
};

double sum_of(const TimeShares& parts);

/// In each step, the least that any rank waited for gradients is the all-reduce's. This is the share of one rank's
/// waits that is beyond that, and so a straggler's doing.
double straggling_share(const std::vector<float>& own, const std::vector<std::vector<float>>& all_waits);

}  // namespace ringside::report
