#include "python/native/interpreter.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <mutex>

#include "platform/base/descriptor.hpp"
#include "platform/base/log.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "python/native/bindings.hpp"

namespace ringside::python {
namespace {

// A process has one interpreter, so this state is the process's too.
std::atomic<bool> is_attached = false;
unsigned long main_thread = 0;
/// Writes every thread's stack to `dump_file`.
void (*dump_stacks)(int signal) = nullptr;
int dump_file = -1;

std::function<void()> progress_listener;
std::atomic<bool> is_looking = false;
int calls_left = 0;

/// Only faulthandler can show a stack without the GIL, and only from a signal's handler. So it is given a signal for a
/// moment, and its handler is kept, to be called as a plain function.
void borrow_faulthandlers_dump() {
  dump_file = memfd_create("stacks", MFD_CLOEXEC);
  base::check_call(dump_file >= 0, "memfd_create");
  struct sigaction before {};
  struct sigaction theirs {};
  sigaction(SIGRTMAX, nullptr, &before);
  nb::module_::import_("faulthandler").attr("register")(SIGRTMAX, dump_file);
  sigaction(SIGRTMAX, &before, &theirs);
  dump_stacks = theirs.sa_handler;
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The frames that start a script, and those of the hooks, would only distract.
bool is_ringsides(std::string_view frame) {
  return contains(frame, "/ringside/__main__.py") || contains(frame, "/ringside/_hooks.py") ||
         contains(frame, "<frozen runpy>") || contains(frame, "/runpy.py");
}

int on_profile_event(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* /*argument*/) {
  constexpr std::array kAtWork{"/torch/nn/modules/", "/torch/autograd/__init__", "/torch/optim/",
                               "/torch/_dynamo/",    "/torch/_inductor/",        "/torch/cuda/graphs.py"};
  bool has_progressed = false;
  if (event == PyTrace_CALL) {
    PyCodeObject* code = PyFrame_GetCode(frame);
    const char* file = PyUnicode_AsUTF8(code->co_filename);
    PyErr_Clear();
    has_progressed = file != nullptr && std::ranges::any_of(kAtWork, [&](auto part) { return contains(file, part); });
    Py_DECREF(code);
  }
  if (has_progressed) progress_listener();
  if (has_progressed || --calls_left == 0) PyEval_SetProfile(nullptr, nullptr);
  return 0;
}

/// A profile function slows Python down, so it goes again after a few milliseconds of calls.
int start_looking(void* /*argument*/) {
  constexpr int kMaxEvents = 20'000;
  is_looking = false;
  if (!is_attached || PyThreadState_Get()->c_profilefunc != nullptr) return 0;
  calls_left = kMaxEvents;
  PyEval_SetProfile(on_profile_event, nullptr);
  return 0;
}

void flush_streams() {
  const nb::gil_scoped_acquire gil;
  for (const char* name : {"stdout", "stderr"}) {
    Py_XDECREF(PyObject_CallMethod(PySys_GetObject(name), "flush", nullptr));
    PyErr_Clear();
  }
}

}  // namespace

void attach_to_interpreter() {
  if (is_attached.exchange(true)) return;
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  borrow_faulthandlers_dump();
}

void detach_from_interpreter() { is_attached = false; }

std::string read_stack() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!is_attached || lseek(dump_file, 0, SEEK_SET) != 0) return {};
  dump_stacks(SIGRTMAX);
  std::string dump(lseek(dump_file, 0, SEEK_CUR), '\0');
  if (pread(dump_file, dump.data(), dump.size(), 0) != std::ssize(dump)) return {};

  // Each thread has a heading, and then an indented line for each frame.
  const std::string heading = fmt::format("0x{:016x}", main_thread);
  std::vector<std::string_view> frames;
  bool is_main = false;
  for (const std::string_view line : base::split(dump, '\n')) {
    if (!line.starts_with("  ")) {
      is_main = contains(line, heading);
    } else if (is_main && !is_ringsides(line)) {
      frames.push_back(line);
    }
  }
  std::ranges::reverse(frames);
  return fmt::to_string(fmt::join(frames, "\n"));
}

void look_for_progress(const std::function<void()>& on_progress) {
  if (!progress_listener) progress_listener = on_progress;
  if (is_attached && !is_looking.exchange(true) && Py_AddPendingCall(start_looking, nullptr) != 0) is_looking = false;
}

void run_signal_handlers() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void exit_now(int status) {
  std::future<void> flushing;
  if (is_attached) {
    flushing = std::async(std::launch::async, flush_streams);
    flushing.wait_for(std::chrono::milliseconds(300));
  }
  // A loader's workers would keep the launcher's pipes open, and a stuck one would never end.
  for (const int child : base::descendants()) kill(child, SIGKILL);
  base::Log().exit(status);
}

}  // namespace ringside::python
