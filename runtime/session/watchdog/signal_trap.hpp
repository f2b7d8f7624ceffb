#pragma once

#include <csignal>
#include <initializer_list>
#include <vector>

namespace ringside::session {

/// Notes signals instead of dying by them, for as long as it lives. A handler of the program's own is still called.
class SignalTrap {
 public:
  SignalTrap(std::initializer_list<int> signals);
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap();

  /// The latest that any trap has caught, or 0.
  static int caught();
  static void forget();
  static bool is_fatal(int signal);

 private:
  std::vector<int> signals_;
};

}  // namespace ringside::session
