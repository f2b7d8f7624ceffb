#pragma once

// What Ringside's threads need of Python. None of it waits long for the GIL, which a hung script may be holding.

#include <functional>
#include <string>

namespace ringside::python {

/// Call it with the GIL before any of the others, and the last one as Python ends.
void attach_to_interpreter();
void detach_from_interpreter();

/// The main thread's stack, with the innermost call last.
std::string read_stack();

/// Has `on_progress` called if the main thread soon calls a module, an optimizer or the compiler of PyTorch's.
void look_for_progress(const std::function<void()>& on_progress);

/// Throws if a signal's handler raises an exception, as for Ctrl-C. Call it without the GIL.
void run_signal_handlers();

/// Flushes Python's standard streams if it can, kills the process's children, and exits.
void exit_now(int status);

}  // namespace ringside::python
