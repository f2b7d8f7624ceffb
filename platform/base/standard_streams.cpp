#include "platform/base/standard_streams.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <climits>
#include <csignal>

namespace ringside::base {
namespace {

void print_within(int milliseconds, std::string_view text) {
  // A pipe that polls as writable takes this much without blocking.
  for (; !text.empty(); text.remove_prefix(std::min<std::size_t>(text.size(), PIPE_BUF))) {
    pollfd room{STDERR_FILENO, POLLOUT, 0};
    if (TEMP_FAILURE_RETRY(poll(&room, 1, milliseconds)) != 1 || room.revents != POLLOUT) return;
    if (TEMP_FAILURE_RETRY(write(STDERR_FILENO, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF))) < 0) return;
  }
}

}  // namespace

void guard_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);  // It gets the lowest free number, which is this.
  }
  // A handler that does nothing, since programs that this one starts would inherit SIG_IGN.
  struct sigaction harmless {};
  harmless.sa_handler = [](int /*signal*/) {};
  harmless.sa_flags = SA_RESTART;
  for (const int signal : {SIGPIPE, SIGXFSZ}) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler == SIG_DFL) sigaction(signal, &harmless, nullptr);
  }
}

void print_message(std::string_view line) { print_within(1000, fmt::format("ringside: {}\n", line)); }

void print_progress(std::string_view text) { print_within(0, text); }

}  // namespace ringside::base
