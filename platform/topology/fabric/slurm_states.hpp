#pragma once

#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// The command that lists the state of each node: of these partitions, between commas, or else of all.
std::vector<std::string> sinfo_command(const std::string& partitions);

/// Marks as unavailable each host that this command's output does not show as idle, in a partition that is up. That
/// includes the hosts that it does not list. Throws an `InputError` if it lists none of the fabric's.
void apply_slurm_states(Fabric& fabric, const base::Source& sinfo);

}  // namespace ringside::topology
