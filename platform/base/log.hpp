#pragma once

#include <string_view>

#include <ringside/log.hpp>

namespace ringside::base {

/// The only way in which library code prints or ends the process. An empty sink or hook stands for the default one.
class Log {
 public:
  Log() : Log({}, {}) {}
  Log(LogSink sink, ExitHook on_exit);

  void info(std::string_view message) const { sink_(LogLevel::kInfo, message); }
  void warning(std::string_view message) const { sink_(LogLevel::kWarning, message); }
  void error(std::string_view message) const { sink_(LogLevel::kError, message); }
  void output(std::string_view lines) const { sink_(LogLevel::kOutput, lines); }
  /// Returns only if the host program's hook does.
  void exit(int status) const { on_exit_(status); }

 private:
  LogSink sink_;
  ExitHook on_exit_;
};

}  // namespace ringside::base
