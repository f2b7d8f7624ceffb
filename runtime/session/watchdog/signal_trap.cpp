#include "runtime/session/watchdog/signal_trap.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>

namespace ringside::session {
namespace {

// Signals belong to the process, so this state must too.
struct Trapped {
  int traps;
  struct sigaction before;
  pid_t process;
};
std::atomic<int> latest = 0;
std::mutex mutex;
std::array<Trapped, NSIG> trapped{};

void note(int signal, siginfo_t* information, void* context) {
  const struct sigaction& before = trapped[signal].before;
  if (getpid() != trapped[signal].process) {  // A forked child, such as a loader's worker, has no use for the trap.
    sigaction(signal, &before, nullptr);
    raise(signal);
    return;
  }
  latest = signal;
  if (before.sa_handler == SIG_DFL || before.sa_handler == SIG_IGN) return;
  if ((before.sa_flags & SA_SIGINFO) != 0) return before.sa_sigaction(signal, information, context);
  before.sa_handler(signal);
}

}  // namespace

SignalTrap::SignalTrap(std::initializer_list<int> signals) : signals_(signals) {
  struct sigaction action {};
  action.sa_sigaction = note;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  const std::lock_guard lock(mutex);
  for (const int signal : signals_) {
    trapped.at(signal).process = getpid();
    if (trapped.at(signal).traps++ == 0) sigaction(signal, &action, &trapped.at(signal).before);
  }
}

SignalTrap::~SignalTrap() {
  const std::lock_guard lock(mutex);
  for (const int signal : signals_) {
    if (--trapped[signal].traps == 0) sigaction(signal, &trapped[signal].before, nullptr);
  }
}

int SignalTrap::caught() { return latest; }

void SignalTrap::forget() { latest = 0; }

bool SignalTrap::is_fatal(int signal) {
  struct sigaction now {};
  const std::lock_guard lock(mutex);
  sigaction(signal, nullptr, &now);
  return (now.sa_sigaction == note ? trapped.at(signal).before : now).sa_handler == SIG_DFL;
}

}  // namespace ringside::session
