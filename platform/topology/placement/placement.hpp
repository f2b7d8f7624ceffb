#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// How many CPUs a rank gets, around the cores that are its own share.
enum class Scope { kExclusive, kCache, kNode, kSocket };

struct PlacementOptions {
  Scope scope = Scope::kExclusive;
  /// The most cores that a rank takes; 0 for no limit.
  int cores_per_rank = 0;
};

/// Where one rank runs.
struct Placement {
  /// An index into `Machine::gpus`.
  std::optional<int> gpu{};
  /// Never empty, and always allowed.
  CpuSet cpus{};
  /// Where its memory goes.
  std::optional<int> numa_node{};
  /// An index into `Machine::nics`.
  std::optional<int> nic{};
  /// Why, in a sentence for each choice.
  std::vector<std::string> reasons{};
  std::vector<std::string> warnings{};
};

/// Places the ranks of one host. Rank i takes `gpus[i]` (wrapping round), and its own share of the cores beside it.
/// With no GPUs, ranks are spread over the NUMA nodes in proportion to their cores.
std::vector<Placement> place_ranks(const Machine& machine, int ranks, const std::vector<int>& gpus,
                                   const PlacementOptions& options = {});

/// Where each of a host's ranks goes if it sees these GPUs. Every rank works this out alone, and they all agree.
std::vector<Placement> place_ranks_seeing(const Machine& machine, int local_ranks, const std::vector<int>& visible,
                                          const PlacementOptions& options = {});

}  // namespace ringside::topology
