#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"
#include "platform/topology/machine/relation.hpp"

namespace ringside::collectives {

/// The rings through one host's part of a job. Bandwidths are modelled bus bandwidths, in GB/s.
struct RingPlan {
  static constexpr int kMaxRings = 32;

  struct Ring {
    /// Places in the list of GPUs that was planned for. Across hosts, the ring enters at the first and leaves at the
    /// last.
    std::vector<int> order{};
    std::optional<int> nic_in{};
    std::optional<int> nic_out{};
  };

  /// At least one. They all run at one rate.
  std::vector<Ring> rings{};
  /// Of them all together; 0 if a ring has no link to cross.
  double bandwidth = 0;
  std::string bottleneck{};
  /// The farthest hop between GPUs; empty if all are over NVLink.
  std::optional<topology::Relation> farthest{};
  /// The best that one ring could do, and one that takes the GPUs in the order given.
  double single_ring_bandwidth = 0;
  double rank_order_bandwidth = 0;
};

/// Plans for these GPUs, which must differ. Pure and deterministic.
RingPlan plan_rings(const topology::Machine& machine, const std::vector<int>& gpus, bool across_hosts);

/// Reorders `gpus` so that the first `count` are the best connected. Among equals, the earliest are taken.
std::vector<int> best_connected_first(const topology::Machine& machine, std::vector<int> gpus, int count,
                                      bool across_hosts);

/// A row of ranks for each ring. `labels` has a name for each place.
std::string rings_svg(const RingPlan& plan, const std::vector<std::string>& labels, const std::string& caption);

}  // namespace ringside::collectives
