#include "runtime/script/watch.hpp"

#include "python/native/bindings.hpp"
#include "python/native/interpreter.hpp"

namespace ringside::python {
namespace {

using script::Mark;
using script::Observer;
using script::Watch;

/// There is one, which lives to the end of the process. A forked child has none of its threads to wait for.
Watch& start_watch(double hang_timeout, const std::filesystem::path& report_file,
                   const std::filesystem::path& trace_file, const std::filesystem::path& script) {
  static std::atomic<Watch*> watch = nullptr;
  attach_to_interpreter();
  const auto look = [] {
    look_for_progress([] {
      if (watch != nullptr) watch.load()->observer().note_progress();
    });
  };
  watch = new Watch({base::Seconds(hang_timeout), report_file, trace_file, script}, {read_stack, look}, {{}, exit_now});
  return *watch;
}

}  // namespace

void add_watch(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<Mark>(module, "Mark")
      .value("FETCH_BEGIN", Mark::kFetchBegin)
      .value("FETCH_END", Mark::kFetchEnd)
      .value("EPOCH_END", Mark::kEpochEnd)
      .value("FORWARD", Mark::kForward)
      .value("BACKWARD_BEGIN", Mark::kBackwardBegin)
      .value("GRADIENTS_DONE", Mark::kGradientsDone)
      .value("BACKWARD_END", Mark::kBackwardEnd)
      .value("WAIT_BEGIN", Mark::kWaitBegin)
      .value("WAIT_END", Mark::kWaitEnd)
      .value("OPTIMIZER_BEGIN", Mark::kOptimizerBegin)
      .value("OPTIMIZER_END", Mark::kOptimizerEnd);
  nb::class_<Observer>(module, "Observer")
      .def("mark",
           [](Observer& self, Mark mark, std::uint64_t source, std::size_t samples) {
             self.reach(mark);
             return self.record({mark, base::now_seconds(), source, samples});
           })
      .def("reach", &Observer::reach)
      .def("record",
           [](Observer& self, Mark mark, double time, std::uint64_t source, std::size_t samples) {
             return self.record({mark, time, source, samples});
           })
      .def("note_progress", &Observer::note_progress)
      .def("note_ddp", [](Observer& self) { self.note(&script::Sightings::ddp); })
      .def("note_sharding", [](Observer& self) { self.note(&script::Sightings::sharded); })
      .def("note_loader", &Observer::note_loader)
      .def("note_warning", &Observer::note_warning)
      .def("note_parameters", &Observer::note_parameters)
      .def("note_gpu", &Observer::note_gpu, "name"_a, "pci_address"_a.none())
      .def("note_peak_device_bytes", &Observer::note_peak_device_bytes);
  nb::class_<Watch>(module, "Watch")
      .def_static("start", start_watch, nb::rv_policy::reference)
      .def_prop_ro("observer", &Watch::observer)
      .def("adopt", &Watch::adopt)
      .def(
          "finish", [](Watch& self, bool failed) { self.finish(failed, run_signal_handlers); }, WithoutGil());
  module.def("environment", [] {
    nb::dict variables;
    for (const auto& [name, value] : launcher::current_variables()) variables[decoded(name)] = decoded(value);
    return variables;
  });
  module.attr("default_hang_timeout") = script::WatchOptions().hang_timeout.count();
}

}  // namespace ringside::python
