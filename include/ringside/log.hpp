#pragma once

#include <functional>
#include <string_view>

namespace ringside {

enum class LogLevel {
  kInfo,
  kWarning,
  kError,
  /// A result that was asked for, such as a report. It is whole lines, each with its newline.
  kOutput
};

/// Takes everything that Ringside has to say. Any thread may call it, and it must neither throw nor block for long.
/// The default one writes `kOutput` to standard output and the rest to standard error.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// Is called when the job cannot go on and returning to the program might never finish, as after a timeout or a GPU's
/// failure. The cause has gone to the log sink already. Any thread may call it. It must neither throw, nor use
/// the session, nor wait for a thread that does.
///
/// The default one ends the process at once with `status`. If yours returns, waits for other ranks throw, but a thread
/// that is stuck in a read or in a driver stays stuck.
using ExitHook = std::function<void(int status)>;

}  // namespace ringside
