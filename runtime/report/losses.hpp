#pragma once

#include <optional>
#include <vector>

#include <ringside/report.hpp>

namespace ringside::report {

enum class Cause {
  kModel,
  kStorage,
  kDecoding,
  kCopying,
  kLinks,
  kSlowRank,
  kOtherPrograms,
  kQuota,
  kSteal,
  kGpuClock,
  kCheckpoints,
  kEvaluation,
  kProgram,
  kLaunching,
  kSmallBatches,
  kUnknown
};

/// What one cause costs a run.
struct Loss {
  Cause cause = Cause::kModel;
  /// Of the run's time, with its pauses for saving and evaluating, what would go if the cause did.
  double share = 0;
  /// The rank that has it most, if ranks differ.
  std::optional<int> rank{};
};

TimeShares mean_shares(const std::vector<RankReport>& ranks);

/// Puts the time that a run lost down to the causes that were measured. Waits are only symptoms: a rank that shares its
/// core makes the others wait for it, and a loader on the model's cores slows the model. A wait that nothing measured
/// explains is `kUnknown`.
std::vector<Loss> losses_of(const Report& report);

}  // namespace ringside::report
