#pragma once

#include <exception>
#include <string>

#include "platform/base/log.hpp"

namespace ringside::launcher {

/// An error as the user meets it.
struct Failure {
  std::string message;
  /// 2 for wrong usage or bad input, 126 or 127 for a command that cannot be run, else 1.
  int status;
};

Failure failure_of(const std::exception_ptr& error);

/// Logs a failure that ranks cannot discuss yet, and returns its status. They probably all have it, so ranks other
/// than 0 hold back for a moment, in which the launcher usually ends them.
int report_before_mpi(const Failure& failure, int rank, const base::Log& log = {});

}  // namespace ringside::launcher
