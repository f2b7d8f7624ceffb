#pragma once

#include <string>

#include "collectives/connect.hpp"
#include "platform/topology/placement/placement.hpp"

namespace ringside::session {

struct HostPlaces {
  /// For each rank.
  std::vector<int> places{};
  std::vector<std::string> warnings{};
  /// As `RingOptions::host_order`.
  std::string source{};
};

/// Orders the job's hosts by rank 0's fabric file, or else by each rank's `Environment::switch_path`. Collective.
HostPlaces place_hosts(collectives::ControlPlane& control, const std::string& fabric_file,
                       const std::string& switch_path);

/// Plans each host's rings on its first rank, and chains the hosts. `host` tells hosts apart as the transport will.
/// Collective.
collectives::RingChoice choose_rings(collectives::ControlPlane& control, const std::string& host, int host_place,
                                     const topology::Machine& machine, const topology::Placement& placement,
                                     bool on_gpus, RingMode mode);

}  // namespace ringside::session
