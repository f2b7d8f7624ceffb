#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringside/context.hpp>

#include "collectives/connect.hpp"

namespace ringside::test {

struct RankSetup {
  int ranks = 1;
  /// Each rank's; by default all share one. Between hosts, links are queues in memory.
  std::vector<std::string> hosts{};
  base::Seconds timeout{60};
  RingMode rings = RingMode::kPlanned;
  std::function<Device(int rank)> device = [](int) { return Device::cpu(); };
  std::function<decltype(collectives::connect_ring)> connector = collectives::connect_ring;
};

/// Runs each rank on a thread, with only a control plane. Rethrows the exception of the lowest rank that had one.
void run_control_planes(const RankSetup& setup, const std::function<void(collectives::ControlPlane&)>& body);

/// The same for a whole job.
void run_ranks(const RankSetup& setup, const std::function<void(Context&)>& body);

}  // namespace ringside::test
