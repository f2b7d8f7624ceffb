#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ringside/communicator.hpp>

#include "collectives/control/control_plane.hpp"
#include "collectives/planner/nccl_graph.hpp"

namespace ringside::collectives {

/// The rings that a communicator is to use.
struct RingChoice {
  RingMode mode = RingMode::kPlanned;
  /// Each lists every rank. The first is the CPU's one ring.
  std::vector<std::vector<int>> rings{};
  /// For each rank, its host's place along them, from 0.
  std::vector<int> hosts{};
  /// This host's part of them, for `RingMode::kForced`.
  NcclGraph graph{};
  bool across_hosts = false;
  /// Whether to find out which rings NCCL built.
  bool read_back = false;
  /// Whether NCCL's calls block. That saves a thread for each, but they cannot be aborted.
  bool blocking = false;
};

/// A communicator, and how it came to be connected.
struct Connection {
  std::unique_ptr<Communicator> communicator{};
  std::string transport{};
  /// This rank's fallbacks.
  std::vector<std::string> warnings{};
  /// The rings that NCCL built, if they were read back.
  std::vector<std::vector<int>> built_rings{};
};

/// Joins the job's ranks: with NCCL on GPUs, and on the CPU with shared memory inside a host and the control plane's
/// links between hosts. Collective. The device and the control plane must outlive the communicator.
Connection connect_ring(Device& device, ControlPlane& control, const RingChoice& choice);

}  // namespace ringside::collectives
