#pragma once

#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::collectives {

struct RankLocation {
  std::string host{};
  /// Its GPU's attachment; without a GPU, just its NUMA node.
  topology::Attachment at{};
  /// Its host's place in the order that the fabric gives.
  int host_place = 0;
};

/// The ranks in an order that keeps each host, each NUMA node and each PCIe switch together, so that a ring enters
/// and leaves each of them once. Hosts with the same place come in the order of their lowest ranks.
std::vector<int> ring_order(const std::vector<RankLocation>& ranks);

/// The ranks in the order in which NCCL is to number them, given each one's host's place along the ring. NCCL chains
/// hosts by their lowest numbers and finds its own order inside a host, so ranks keep their own numbers if they can.
std::vector<int> nccl_order(const std::vector<int>& hosts);

}  // namespace ringside::collectives
