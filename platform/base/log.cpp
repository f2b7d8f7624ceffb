#include "platform/base/log.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "platform/base/standard_streams.hpp"

namespace ringside::base {
namespace {

void write_to_standard_streams(LogLevel level, std::string_view message) {
  switch (level) {
    case LogLevel::kInfo:
      return print_message(message);
    case LogLevel::kWarning:
      return print_message("warning: " + std::string(message));
    case LogLevel::kError:
      return print_message("error: " + std::string(message));
    case LogLevel::kOutput:
      // A stream that has failed must not end the run, so the results are not checked.
      std::fwrite(message.data(), 1, message.size(), stdout);
      std::fflush(stdout);
  }
}

/// Runs no exit handlers, since CUDA's wait for the device.
void exit_at_once(int status) {
  // Another thread may be stuck while it holds the stream's lock.
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  std::_Exit(status);
}

}  // namespace

Log::Log(LogSink sink, ExitHook on_exit)
    : sink_(sink ? std::move(sink) : write_to_standard_streams),
      on_exit_(on_exit ? std::move(on_exit) : exit_at_once) {}

}  // namespace ringside::base
