#include "runtime/launcher/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "platform/base/descriptor.hpp"
#include "platform/base/plugin.hpp"
#include "runtime/launcher/failure.hpp"

namespace ringside::launcher {

std::string ringside_program() { return base::installation() / "bin" / "ringside"; }

void replace_process(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(command.at(0).c_str(), words.data());
  const int error = errno;
  throw CannotRun(fmt::format("cannot run '{}': {}", command.front(), std::strerror(error)),
                  error == ENOENT ? 127 : 126);
}

sigset_t signal_set(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

pid_t start(const std::vector<std::string>& command, int output, const std::vector<int>& blocked,
            bool own_process_group) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  base::check_call(child >= 0, "fork");
  if (child != 0) return child;
  try {
    if (own_process_group) base::check_call(setpgid(0, 0) == 0, "setpgid");
    const sigset_t mask = signal_set(blocked);
    base::check_call(sigprocmask(SIG_SETMASK, &mask, nullptr) == 0, "sigprocmask");
    base::check_call(prctl(PR_SET_PDEATHSIG, SIGTERM) == 0, "prctl");
    if (getppid() != parent) _exit(128 + SIGTERM);
    if (output >= 0) {
      base::check_call(
          dup2(output, STDOUT_FILENO) >= 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0, "dup2");
    }
    replace_process(command);
  } catch (...) {
    const Failure failure = failure_of(std::current_exception());
    base::Log().error(failure.message);
    _exit(failure.status);
  }
}

std::vector<int> ignored_signals() {
  std::vector<int> ignored;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) ignored.push_back(signal);
  }
  return ignored;
}

int exit_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

Outcome capture(const std::vector<std::string>& command, const std::vector<int>& blocked) {
  std::array<int, 2> ends{};
  base::check_call(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
  const base::Descriptor reader(ends[0]);
  const pid_t child = start(command, base::Descriptor(ends[1]).get(), blocked);
  Outcome outcome;
  std::array<char, 4096> block{};
  for (ssize_t bytes = 0; (bytes = TEMP_FAILURE_RETRY(read(reader.get(), block.data(), block.size()))) > 0;) {
    outcome.output.append(block.data(), bytes);
  }
  int status = 0;
  base::check_call(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child, "waitpid");
  outcome.status = exit_status(status);
  return outcome;
}

}  // namespace ringside::launcher
