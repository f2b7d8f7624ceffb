#pragma once

#include <string>

namespace ringside::launcher {

/// Ends what is left on this host of the ranks whose RINGSIDE_JOB is `job`, and of what they started, and returns once
/// they have gone. They get SIGTERM, and a few seconds later SIGKILL. Throws if one outlasts even that.
void end_old_ranks(const std::string& job);

}  // namespace ringside::launcher
