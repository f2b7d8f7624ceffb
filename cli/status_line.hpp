#pragma once

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <cstdint>

#include "platform/base/standard_streams.hpp"

namespace ringside::cli {

/// Shows long work's progress on standard error: one line that is rewritten on a terminal, and plain lines, ever
/// fewer, elsewhere. Under mpirun it is never a terminal.
class StatusLine {
 public:
  /// A log gets nothing for the first `quiet` seconds.
  explicit StatusLine(bool shown, int quiet = 5);
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine();

  /// Prints, if it is time to. Allocates nothing.
  template <class... Values>
  void show(fmt::format_string<const Values&...> format, const Values&... values) {
    if (!start_line()) return;
    std::array<char, 256> text{};
    char* end = fmt::format_to_n(text.data(), text.size() - 1, format, values...).out;
    if (!terminal_) *end++ = '\n';
    base::print_progress({text.data(), end});
  }
  /// Has the next `show` print.
  void make_due() { due_ = Clock::now(); }
  /// Prints at once, before a long pause.
  template <class... Values>
  void show_now(fmt::format_string<const Values&...> format, const Values&... values) {
    make_due();
    show(format, values...);
    make_due();  // The next line ends the pause, however short it was.
  }
  /// A bar, with the time that is left.
  void show_share(std::uint64_t done, std::uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  bool start_line();

  bool shown_;
  bool terminal_;
  bool line_open_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point due_;
};

}  // namespace ringside::cli
