#pragma once

#include <sys/wait.h>

#include <csignal>

#include "platform/base/processes.hpp"
#include "runtime/launcher/process.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {

/// A command that runs beside the test, in a folder and a process group of its own, with every signal at its default.
class RunningJob {
 public:
  explicit RunningJob(const Words& command)
      : pid_(launcher::start(Words{"env", "--default-signal", "-C", folder_.path(), "sh", "-c",
                                   R"(exec "$@" </dev/null >stdout 2>stderr)", "sh"} +
                                 command,
                             -1, {}, true)) {}
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob() {
    if (ended_) return;
    signal_all(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool has(const std::string& file) const { return std::filesystem::exists(folder_.path() / file); }
  [[nodiscard]] std::string read(const std::string& file) const { return read_file(folder_.path() / file); }
  void touch(const std::string& file) const { folder_.write(file, ""); }
  [[nodiscard]] bool makes(const Words& files) const {
    return eventually(
        [&] { return std::all_of(files.begin(), files.end(), [&](const auto& file) { return has(file); }); });
  }

  /// The command's process and all below it, parents first.
  [[nodiscard]] std::vector<int> processes() const {
    const std::multimap<int, int> children = base::children_by_parent();
    std::vector<int> all{pid_};
    for (std::size_t index = 0; index < all.size(); ++index) {
      for (auto [child, end] = children.equal_range(all[index]); child != end; ++child) all.push_back(child->second);
    }
    return all;
  }

  void signal_all(int signal) const {
    for (const int process : processes()) kill(process, signal);
  }

  /// Its exit status, or -1 if it does not end.
  int wait() {
    int status = 0;
    ended_ = eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
    return ended_ ? launcher::exit_status(status) : -1;
  }

 private:
  Scratch folder_;
  pid_t pid_;
  bool ended_ = false;
};

}  // namespace ringside::test
