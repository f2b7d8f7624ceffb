#pragma once

#include <optional>
#include <string>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// Why a description cannot be of this host; empty if it can.
std::optional<std::string> mismatch(const Machine& live, const Machine& described);

/// This host's CPUs and memory, with the devices where a description puts them. What only the driver knows of a GPU,
/// such as its UUID, is kept.
Machine with_devices_of(const Machine& live, const Machine& described);

/// Sets a GPU's locality from its measured bandwidths: it is beside the nodes that come within 5% of the best.
/// If they all do, the locality is left as it was.
void locate_by_bandwidth(const Machine& machine, Gpu& gpu);

}  // namespace ringside::topology
