#pragma once

#include <optional>
#include <string_view>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// How far apart two devices are, from nearest to farthest.
enum class Relation { kOneSwitch, kSeveralSwitches, kHostBridge, kNode, kSystem };

Relation relation(const Attachment& a, const Attachment& b);

/// As nvidia-smi writes it: PIX, PXB, PHB, NODE or SYS.
std::string_view name_of(Relation relation);

/// The NVLinks between two GPUs, directly or through the switches.
int links_between(const Machine& machine, int a, int b);

/// The index of the best working network card: one with RDMA if there is any, then the nearest, then the widest.
/// Devices with several equally good ones take them in turn.
std::optional<int> nearest_nic(const Machine& machine, const Attachment& from, int turn);

}  // namespace ringside::topology
