#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringside/report.hpp>

namespace ringside::report {

/// What the advice depends on, besides each rank's shares.
struct VerdictInputs {
  /// Of the loaders' work, the share that is reading rather than decoding and transforming.
  double reading = 0;
  int workers = 0;
  int hosts = 1;
  bool hosts_ordered = false;
  bool compressed = false;
  bool memory_bound = false;
};

struct Verdict {
  std::string name{};
  std::string advice{};
  double gain = 1;
  std::optional<int> slow_rank{};
};

TimeShares mean_shares(const std::vector<RankReport>& ranks);

/// Names the largest loss if that is a fifth of the time or more, and otherwise compute.
Verdict judge(const std::vector<RankReport>& ranks, const VerdictInputs& run);

}  // namespace ringside::report
