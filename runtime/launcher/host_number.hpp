#pragma once

#include <optional>

#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

/// The place of this rank's host among the job's, from 0: torchrun's GROUP_RANK. Slurm and `ringside run` say it. Under
/// a plain mpirun it follows from the rank's numbers if the hosts have equal shares, and otherwise from the number of
/// the host's daemon. Empty if nothing tells.
std::optional<int> host_number(const Environment& environment, const std::optional<Daemon>& daemon);

}  // namespace ringside::launcher
