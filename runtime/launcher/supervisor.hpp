#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

namespace ringside::launcher {

/// Stands between the user's signals and mpirun, which would turn most of them into SIGTERM and follow that with
/// SIGKILL a second later. Once one exists, the process takes those signals only inside `run`, so none is lost. A
/// signal that the process was started to ignore, as under nohup, is kept from mpirun too.
class Supervisor {
 public:
  Supervisor();

  /// Runs an mpirun command to its end, and returns its exit status. A signal waits until the ranks have started, and
  /// then goes straight to them if they are all on this host. Otherwise, or the second time, mpirun ends the job.
  /// `output` is as for `start`.
  int run(const std::vector<std::string>& command, int output = -1);

  /// Whether the job has been signalled, during a run or since.
  [[nodiscard]] bool signalled() const;

 private:
  sigset_t taken_{};
  std::vector<int> kept_from_mpirun_;
  bool signalled_ = false;
};

}  // namespace ringside::launcher
