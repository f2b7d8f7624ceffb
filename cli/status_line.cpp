#include "cli/status_line.hpp"

#include <unistd.h>

#include <algorithm>

#include "runtime/launcher/environment.hpp"

namespace ringside::cli {
namespace {

using namespace std::chrono_literals;
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

StatusLine::StatusLine(bool shown, int quiet)
    : shown_(shown),
      terminal_(isatty(STDERR_FILENO) != 0 && !launcher::read_environment().plain_output),
      due_(started_ + std::chrono::seconds(terminal_ ? 0 : quiet)) {}

StatusLine::~StatusLine() {
  if (line_open_) base::print_progress(kClearLine);
}

bool StatusLine::start_line() {
  const Clock::time_point now = Clock::now();
  if (!shown_ || now < due_) return false;
  due_ = now + (terminal_ ? 100ms : std::clamp<Clock::duration>((now - started_) / 10, 1s, 1min));
  if (terminal_) base::print_progress(kClearLine);
  line_open_ = terminal_;
  return true;
}

void StatusLine::show_share(std::uint64_t done, std::uint64_t total) {
  constexpr std::string_view kBar = "##############################";
  if (done == 0) return;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const double left = std::chrono::duration<double>(Clock::now() - started_).count() * (1 - share) / share;
  show("[{:.<30}] {:3.0f}%  {}/{}  {:.0f} s left", kBar.substr(0, static_cast<std::size_t>(share * kBar.size())),
       100 * share, done, total, left);
}

}  // namespace ringside::cli
