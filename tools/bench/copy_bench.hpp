#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include <ringside/device.hpp>

namespace ringside::bench {

struct CopyBenchOptions {
  /// Of one copy.
  std::size_t bytes = std::size_t{64} << 20U;
  /// Timed copies in each round. The ways of copying take turns for three rounds, and each keeps its best.
  int copies = 20;
};

/// Host-to-device copies from one NUMA node. Rates are in bytes per second.
struct CopyRates {
  std::optional<int> numa_node{};
  PinStatus memory{};
  double pageable = 0;
  /// Back-to-back copies from pinned memory, with nothing else to do.
  double pinned = 0;
  /// Through a loader whose samples cost nothing to read.
  double staged = 0;
  /// The share of the loader's copy time that a busier compute stream did not wait for.
  double hidden = 0;
};

/// Every measurement checks what arrived, and throws if it is wrong.
CopyRates measure_copies(const Device& device, std::optional<int> numa_node, const CopyBenchOptions& options);

/// Only `CopyRates::pinned`, for each of several nodes, which take turns.
std::map<int, double> pinned_rates(const Device& device, const std::vector<int>& numa_nodes,
                                   const CopyBenchOptions& options);

}  // namespace ringside::bench
