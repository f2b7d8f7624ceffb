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

namespace ringside::python {

namespace nb = nanobind;

/// For a call that may block.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// As `os.fsdecode`, for text that may hold a file's name, which need not be UTF-8.
inline nb::object decoded(const std::string& text) { return nb::steal(PyUnicode_DecodeFSDefault(text.c_str())); }

void add_process(nb::module_& module);
void add_loader(nb::module_& module);
void add_options(nb::module_& module);
void add_trainer(nb::module_& module);
void add_watch(nb::module_& module);

}  // namespace ringside::python
