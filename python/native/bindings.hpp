#pragma once

// Each adds a part of ringside.lib.native. python/ringside/lib/native.pyi must declare what they add.

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace ringside::python {

namespace nb = nanobind;

/// Releases the GIL until the end of its scope.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // Python has ended, and is unwinding a daemon thread. C++ would abort the process for that.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// For a call that may block.
using WithoutGil = nb::call_guard<GilRelease>;

/// As `os.fsdecode`, for text that may hold a file's name, which need not be UTF-8.
inline nb::object decoded(const std::string& text) { return nb::steal(PyUnicode_DecodeFSDefault(text.c_str())); }

void add_process(nb::module_& module);
void add_loader(nb::module_& module);
void add_options(nb::module_& module);
void add_trainer(nb::module_& module);
void add_watch(nb::module_& module);

}  // namespace ringside::python
