#pragma once

#include <filesystem>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// This host as hwloc sees it. `allowed_cpus` is the process's cpuset, whatever its affinity mask.
/// It briefly sets an environment variable, so only one thread may call it at a time.
Machine discover_machine();

/// Adds what each device's PCIe link could do, and whether network interfaces are up, from a sysfs tree.
void read_link_states(Machine& machine, const std::filesystem::path& sysfs = "/sys");

}  // namespace ringside::topology
