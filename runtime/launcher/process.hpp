#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include <ringside/error.hpp>

namespace ringside::launcher {

// A command is a program, which is looked for in PATH, and its arguments. No shell sees it.

inline void extend(std::vector<std::string>& command, const std::vector<std::string>& more) {
  command.insert(command.end(), more.begin(), more.end());
}

/// The path of `ringside`.
std::string ringside_program();

/// A command could not be started.
class CannotRun : public Error {
 public:
  CannotRun(const std::string& message, int status) : Error(message), status_(status) {}
  /// As from a shell: 127 if the program was not found, else 126.
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

[[noreturn]] void replace_process(const std::vector<std::string>& command);

sigset_t signal_set(const std::vector<int>& signals);

/// Starts a child with only these signals blocked. It is sent SIGTERM if this process dies first.
/// If `output` is a file descriptor, that becomes its standard output and it has no input.
pid_t start(const std::vector<std::string>& command, int output = -1, const std::vector<int>& blocked = {},
            bool own_process_group = false);

/// Those of SIGHUP, SIGINT and SIGQUIT that this process ignores, as under nohup or in a script's background. mpirun
/// sets its own handlers for them regardless, so it has to be started with them blocked.
std::vector<int> ignored_signals();

/// From `waitpid`'s status: the exit status, or 128 plus the signal that ended the process.
int exit_status(int wait_status);

struct Outcome {
  int status = 0;
  std::string output{};
};

/// Runs a command to its end and collects its standard output.
Outcome capture(const std::vector<std::string>& command, const std::vector<int>& blocked = {});

}  // namespace ringside::launcher
