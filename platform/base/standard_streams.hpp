#pragma once

#include <string_view>

namespace ringside::base {

/// Keeps a fault of a stream from ending or corrupting the process. A write to a closed pipe, or past `ulimit -f`, then
/// fails and raises no fatal signal. A standard stream that came closed stays unusable, but no file can take its
/// number. Call it before any file is opened. Signals that the program has taken over are left alone.
void guard_standard_streams();

/// Writes "ringside: " and a line to standard error. If that is closed, or stays full for a second, the line is lost.
void print_message(std::string_view line);

/// Writes to standard error only if that can be done at once. Allocates nothing.
void print_progress(std::string_view text);

}  // namespace ringside::base
