#include "runtime/launcher/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::launcher {
namespace {

using namespace std::chrono_literals;

constexpr std::array kHandedOn{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

bool ends_a_job(int signal) { return signal != SIGUSR1 && signal != SIGUSR2; }

bool is_pending(int signal) {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, signal) == 1;
}

/// The ranks that an mpirun has started on this host.
struct LocalRanks {
  /// A process shows no variables while it execs, so one that has been seen to be a rank stays one.
  void update(pid_t mpirun) {
    const std::vector<int> known = std::exchange(pids, {});
    for (const auto& [parent, child] : base::children_by_parent()) {
      if (parent != mpirun) continue;
      auto variables = base::process_variables(child);
      const std::optional<int> local_size = base::parse_integer(variables["OMPI_COMM_WORLD_LOCAL_SIZE"]);
      if (local_size || std::ranges::count(known, child) != 0) pids.push_back(child);
      if (!local_size) continue;
      expected = local_size;
      are_the_job = local_size == base::parse_integer(variables["OMPI_COMM_WORLD_SIZE"]);
    }
  }
  [[nodiscard]] bool all_started() const { return expected == std::ssize(pids); }

  std::vector<int> pids;
  std::optional<int> expected;
  bool are_the_job = false;
};

/// One run of mpirun, and the signals on their way to its ranks.
class Launch {
 public:
  explicit Launch(pid_t mpirun) : mpirun_(mpirun) {}

  void take(int signal) {
    if (signal == SIGTSTP) {
      suspend();
    } else if (signal == SIGCONT) {
      kill(mpirun_, SIGCONT);
    } else if (!ends_a_job(signal) || first_seen_.try_emplace(signal, Time::now()).second) {
      held_.insert(signal);
    } else if (Time::now() - first_seen_.at(signal) > kEcho) {
      end_job(signal);
    }
  }

  void advance() {
    if (ended_at_ && Time::now() - *ended_at_ > kTimeToEnd) kill(mpirun_, SIGKILL);
    if (held_.empty()) return;
    ranks_.update(mpirun_);
    if (ranks_.all_started() && !ranks_seen_at_) ranks_seen_at_ = Time::now();
    std::erase_if(held_, [&](int signal) {
      if (is_too_early_for(signal)) return false;
      hand_on(signal);
      return true;
    });
  }

  /// Whether `advance` has anything to wait for.
  [[nodiscard]] bool busy() const { return ended_at_ || !held_.empty(); }

  /// mpirun's own status says nothing of a signal that it was given, and may even be 0.
  [[nodiscard]] int status(int wait_status) const { return ended_at_ ? 128 + ended_by_ : exit_status(wait_status); }

 private:
  using Time = std::chrono::steady_clock;
  /// `timeout` signals its command and then the whole process group, which is not asking twice.
  static constexpr auto kEcho = 300ms;
  static constexpr auto kTimeToStart = 3s;
  static constexpr auto kLongestHold = 10s;
  /// mpirun can hang if it is signalled while it is launching.
  static constexpr auto kTimeToEnd = 10s;

  [[nodiscard]] bool is_too_early_for(int signal) const {
    const Time::time_point now = Time::now();
    if (ends_a_job(signal)) return !ranks_seen_at_ && now - started_at_ < kTimeToStart;
    if (now - started_at_ > kLongestHold) return false;
    if (!ranks_seen_at_) return true;
    // SIGUSR1 and SIGUSR2 are not meant to kill, as they would a program that has not yet set its handler.
    const auto handles = [signal](int pid) { return base::has_handler(pid, signal); };
    return now - *ranks_seen_at_ < kTimeToStart && !std::ranges::all_of(ranks_.pids, handles);
  }

  /// mpirun stops the ranks but not itself, and would then block on input that is meant for the shell.
  void suspend() {
    kill(mpirun_, SIGTSTP);
    ranks_.update(mpirun_);
    const Time::time_point deadline = Time::now() + 2s;
    do {
      std::this_thread::sleep_for(200ms);  // Also for its word to reach other hosts.
    } while (!std::ranges::all_of(ranks_.pids, base::is_stopped) && Time::now() < deadline);
    if (is_pending(SIGCONT)) return;
    kill(mpirun_, SIGSTOP);
    raise(SIGSTOP);
  }

  void hand_on(int signal) {
    if (ranks_.are_the_job && !ranks_.pids.empty()) {
      for (const int rank : ranks_.pids) kill(rank, signal);
    } else if (ends_a_job(signal)) {
      end_job(signal);
    } else {
      kill(mpirun_, signal);
    }
  }

  void end_job(int signal) {
    kill(mpirun_, SIGTERM);
    if (ended_at_) return;
    ended_at_ = Time::now();
    ended_by_ = signal;
  }

  pid_t mpirun_;
  LocalRanks ranks_;
  Time::time_point started_at_ = Time::now();
  std::optional<Time::time_point> ranks_seen_at_;
  std::map<int, Time::time_point> first_seen_;
  std::set<int> held_;
  std::optional<Time::time_point> ended_at_;
  int ended_by_ = 0;
};

}  // namespace

Supervisor::Supervisor() : taken_(signal_set({SIGCHLD, SIGTSTP, SIGCONT})), kept_from_mpirun_(ignored_signals()) {
  for (const int signal : kHandedOn) sigaddset(&taken_, signal);
  for (const int signal : kept_from_mpirun_) sigdelset(&taken_, signal);
  // A terminal sends these to mpirun as well as to this process.
  kept_from_mpirun_.insert(kept_from_mpirun_.end(), {SIGHUP, SIGINT, SIGQUIT});
  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, children could not be waited for.
  sigprocmask(SIG_BLOCK, &taken_, nullptr);
  // Ranks that outlive mpirun then become this process's children, and can be found.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

int Supervisor::run(const std::vector<std::string>& command, int output) {
  // Outside this process group, mpirun is spared what is sent to all of it. But it could not read from a terminal.
  const pid_t mpirun = start(command, output, kept_from_mpirun_, isatty(STDIN_FILENO) == 0);
  for (Launch launch(mpirun);; launch.advance()) {
    const timespec moment{.tv_sec = 0, .tv_nsec = 20'000'000};
    const int signal = sigtimedwait(&taken_, nullptr, launch.busy() ? &moment : nullptr);
    signalled_ = signalled_ || std::ranges::count(kHandedOn, signal) != 0;
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child == mpirun) return launch.status(status);
    }
    if (signal > 0 && signal != SIGCHLD) launch.take(signal);
  }
}

bool Supervisor::signalled() const { return signalled_ || std::ranges::any_of(kHandedOn, is_pending); }

}  // namespace ringside::launcher
