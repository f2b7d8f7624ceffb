#pragma once

#include <string>
#include <vector>

namespace ringside::launcher {

/// The start of an mpirun command for this many ranks, with the user's own options. Ringside binds the ranks itself.
/// Throws if that is more ranks than a job, or its hosts, may have.
std::vector<std::string> mpirun_command(int ranks, const std::vector<std::string>& options = {});

/// False if mpirun, with these options, can only start ranks on this host.
bool may_leave_this_host(const std::vector<std::string>& options);

}  // namespace ringside::launcher
