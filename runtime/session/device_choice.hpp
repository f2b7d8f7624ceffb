#pragma once

#include <optional>
#include <string>

#include <ringside/context.hpp>

#include "collectives/control/control_plane.hpp"
#include "runtime/launcher/rank_placement.hpp"

namespace ringside::session {

/// Reads "auto", "cpu" or "cuda".
DeviceChoice parse_device_choice(const std::string& text);

struct DeviceDecision {
  /// Empty for the CPU.
  std::optional<topology::PciAddress> gpu{};
  /// Why a host that has GPUs is not using them.
  std::string warning{};
};

/// A host without a GPU or a driver trains on the CPU. One whose GPU should work but cannot is an error.
DeviceDecision decide_device(DeviceChoice choice, const launcher::Host& host, const launcher::RankPlacement& chosen);

/// Throws on every rank unless all ranks have a GPU of their own, or none has one. `host_id` is NCCL_HOSTID, since
/// ranks that differ in that may share a GPU. Collective.
void check_devices(collectives::ControlPlane& control, const DeviceDecision& own, const std::string& host_id);

}  // namespace ringside::session
