#include "runtime/launcher/old_ranks.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include <ringside/error.hpp>

#include "platform/base/processes.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {
namespace {

/// A process may write over its environment, and one that is exiting has none. But an orphaned rank also shows as a
/// child of `ringside run`, in the process group that mpirun made for it.
bool is_adopted_rank(int pid, int parent) {
  return parent == getpid() && getsid(pid) == getsid(0) && getpgid(pid) != getpgrp();
}

}  // namespace

void end_old_ranks(const std::string& job) {
  constexpr auto kPoll = std::chrono::milliseconds(50);
  constexpr int kPollsBeforeKilling = 100;
  constexpr int kMaxPolls = 1200;
  std::set<int> left;
  for (int poll = 0;; ++poll) {
    for (const auto& [parent, pid] : base::children_by_parent()) {
      const bool is_old = is_adopted_rank(pid, parent) || base::process_variable(pid, kJobVariable) == job;
      if (!is_old || !left.insert(pid).second) continue;
      kill(pid, SIGTERM);
      kill(pid, SIGCONT);
    }
    std::erase_if(left, [](int pid) { return !base::is_running(pid); });
    if (left.empty()) return;
    if (poll == kMaxPolls)
      throw Error(
          fmt::format("process {} of the failed job, on {}, cannot be killed", *left.begin(), base::this_host()));
    if (poll >= kPollsBeforeKilling) {
      for (const int pid : left) kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(kPoll);
  }
}

}  // namespace ringside::launcher
