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

/// Which GPU a rank is bound beside.
enum class GpuChoice {
  kBestConnected,
  /// Local rank i takes the i-th that is visible.
  kByLocalRank,
  /// The program may take any, so the rank is left unbound if it sees several.
  kUnknown
};

/// Discovers the host, and binds this process.
BoundRank bind_process(launcher::Environment environment, DeviceChoice device, int cores_per_rank, GpuChoice gpus);

}  // namespace ringside::session
