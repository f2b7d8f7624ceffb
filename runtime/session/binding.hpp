#pragma once

#include <ringside/context.hpp>

#include "runtime/launcher/rank_placement.hpp"

namespace ringside::session {

/// This process, once it is on its cores and its memory node.
struct BoundRank {
  launcher::Environment environment{};
  launcher::Host host{};
  launcher::RankPlacement chosen{};
  /// The program's choice, or else RINGSIDE_DEVICE.
  DeviceChoice device = DeviceChoice::kAuto;
};

/// Discovers the host, and binds this process. Without `choose_gpus`, local rank i takes the i-th visible GPU.
BoundRank bind_process(launcher::Environment environment, DeviceChoice device, int cores_per_rank, bool choose_gpus);

}  // namespace ringside::session
