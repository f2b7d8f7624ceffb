#include <unistd.h>

#include <ringside/trainer.hpp>

#include "pipeline/fields.hpp"
#include "pipeline/loader/batch_info.hpp"
#include "platform/base/overrides.hpp"
#include "python/native/loader.hpp"
#include "python/native/model.hpp"

namespace ringside::python {
namespace {

/// The tensors stay in Python, so a trainer is told only how many samples they have.
Tensors stand_in_for(std::size_t samples) { return {{pipeline::kInputField, {DataType::kUint8, {samples, 0}}}}; }

/// A trainer with its model. No call may hold the GIL, but for the first.
class PythonTrainer {
 public:
  PythonTrainer(Process& process, nb::handle runner, const Optimizer& optimizer, const TrainerOptions& options)
      : device_(process.context().device()), runner_(runner), model_(device_, runner) {
    const GilRelease release;
    trainer_ = std::make_unique<Trainer>(process.context(), model_, optimizer, options);
  }
  PythonTrainer(const PythonTrainer&) = delete;
  PythonTrainer& operator=(const PythonTrainer&) = delete;
  ~PythonTrainer() { close(); }

  /// A child process has none of the trainer's threads to wait for.
  void close() {
    Trainer* trainer = trainer_.release();
    if (getpid() == pid_) delete trainer;
  }

  Trainer* operator->() const {
    if (!trainer_ || getpid() != pid_)
      throw Error("the trainer has been closed, or a later one has its parameters, or it is another process's");
    return trainer_.get();
  }

  /// With a loader, the samples are those of its last batch, so the ranks need not tell each other of them.
  void step(std::size_t samples, const PythonLoader* loader) const {
    if (loader == nullptr || loader->latest() == nullptr) return (*this)->step(stand_in_for(samples));
    Batch batch = *loader->latest();
    batch.size = std::min(samples, batch.info->largest_batch);
    (*this)->step(batch);
    if (!device_.is_cuda()) (*this)->wait();  // Otherwise the script could read weights that are being updated.
  }

  /// The runner has the batches.
  [[nodiscard]] BatchSource source(const char* call) const {
    return [runner = runner_, call](std::uint64_t number) {
      const nb::gil_scoped_acquire gil;
      const auto samples = nb::cast<std::optional<std::size_t>>(runner.attr(call)(number));
      return samples ? stand_in_for(*samples) : Tensors();
    };
  }

  [[nodiscard]] Device& device() const { return device_; }

 private:
  int pid_ = getpid();
  Device& device_;
  nb::handle runner_;
  PythonModel model_;
  std::unique_ptr<Trainer> trainer_;
};

void make_trainer(PythonTrainer* self, Process& process, nb::handle runner, const Optimizer& optimizer,
                  std::uint64_t seed, std::size_t bucket_bytes, const Schedule& schedule, float clip_norm,
                  int accumulation, const std::string& wire, bool skip_non_finite,
                  const std::filesystem::path& log_folder, const std::filesystem::path& trace_file,
                  const std::vector<ParameterGroup>& groups) {
  new (self) PythonTrainer(process, runner, optimizer,
                           {seed, bucket_bytes, schedule, clip_norm, accumulation, base::parse_wire_type(wire),
                            skip_non_finite, log_folder, trace_file, groups});
}

std::uint64_t resume(PythonTrainer& self, PythonLoader* loader, const std::filesystem::path& folder,
                     std::uint64_t every_steps, double every_seconds, int keep) {
  const CheckpointOptions options{folder, every_steps, base::Seconds(every_seconds), keep};
  if (loader != nullptr) return self->resume(loader->loader(), options);
  self->prepare(stand_in_for(1));
  return self->resume(options);
}

}  // namespace

void add_trainer(nb::module_& module) {
  using namespace nb::literals;
  using Self = PythonTrainer;
  nb::class_<Self>(module, "Trainer")
      .def("__init__", make_trainer)
      .def_prop_ro(
          "stream",
          [](const Self& self) { return reinterpret_cast<std::uintptr_t>(self.device().compute().native_handle()); })
      .def("close", &Self::close, WithoutGil())
      .def(
          "prepare", [](Self& self) { self->prepare(stand_in_for(1)); }, WithoutGil())
      .def("step", &Self::step, "samples"_a, "loader"_a.none(), WithoutGil())
      .def(
          "wait", [](Self& self) { self->wait(); }, WithoutGil())
      .def("resume", resume, "loader"_a.none(), "folder"_a, "every_steps"_a, "every_seconds"_a, "keep"_a, WithoutGil())
      .def(
          "save", [](Self& self) { self->save(); }, WithoutGil())
      .def(
          "evaluate", [](Self& self) { return self->evaluate(self.source("take_evaluation_batch")); }, WithoutGil())
      .def(
          "validate_with",
          [](Self& self, std::uint64_t every_steps, std::uint64_t max_batches, const std::string& metric,
             std::optional<bool> lower_is_better, std::uint64_t patience) {
            self->validate_with(self.source("take_validation_batch"),
                                {every_steps, max_batches, metric, lower_is_better, patience});
          },
          "every_steps"_a, "max_batches"_a, "metric"_a, "lower_is_better"_a.none(), "patience"_a, WithoutGil())
      .def(
          "validate", [](Self& self) { return self->validate(); }, WithoutGil())
      .def("evaluations", [](Self& self) { return self->evaluations(); })
      .def("should_stop", [](Self& self) { return self->should_stop(); })
      .def(
          "export_weights",
          [](Self& self, const std::filesystem::path& folder) { return self->export_weights(folder); }, WithoutGil())
      .def("progress", [](Self& self) { return self->progress(); })
      .def(
          "report", [](Self& self) { return self->report(); }, WithoutGil());
}

}  // namespace ringside::python
