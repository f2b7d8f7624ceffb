#pragma once

#include <string>
#include <vector>

#include "platform/base/log.hpp"

namespace ringside::launcher {

/// Runs `ringside exec` with `exec_options` on each rank, around `command`, and returns the job's exit status. A job
/// that fails is started up to `restarts` more times, unless it was signalled or its input was bad.
/// Each restart is announced to `log`.
int run_job(int ranks, const std::vector<std::string>& mpirun_options, const std::vector<std::string>& exec_options,
            const std::vector<std::string>& command, int restarts = 0, const base::Log& log = {});

// What `run_job` tells `exec`, apart from the user's options.

/// mpirun looks for its own options, and for ":", among a program's arguments. So each has `kArgumentShield` before it.
constexpr const char* kShieldedOption = "--shielded";
constexpr char kArgumentShield = '=';
/// The ranks are to ignore SIGHUP, which mpirun does not hand down.
constexpr const char* kNohupOption = "--nohup";
/// There is no command: the old ranks of the job that is named next are to be ended.
constexpr const char* kEndOldRanksOption = "--end-old-ranks";

}  // namespace ringside::launcher
