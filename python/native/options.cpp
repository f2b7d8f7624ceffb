// The trainer's options and results, as plain classes.

#include <fmt/format.h>

#include <span>

#include <ringside/error.hpp>
#include <ringside/trainer.hpp>

#include "python/native/bindings.hpp"
#include "runtime/train/facts.hpp"

namespace ringside::python {
namespace {

using namespace nb::literals;

/// The enumerator whose place among `names` a word has.
template <class Enum>
Enum one_of(const char* setting, std::span<const char* const> names, const std::string& word) {
  const auto found = std::find(names.begin(), names.end(), word);
  if (found == names.end())
    throw InputError(fmt::format("{} must be one of {}, not '{}'", setting, fmt::join(names, ", "), word));
  return static_cast<Enum>(found - names.begin());
}

void add_optimizers(nb::module_& module) {
  const Sgd sgd;
  nb::class_<Sgd>(module, "Sgd", "The arithmetic of torch.optim.SGD, without dampening or Nesterov momentum.")
      .def(nb::init<float, float, float>(), "learning_rate"_a = sgd.learning_rate, nb::kw_only(),
           "momentum"_a = sgd.momentum, "weight_decay"_a = sgd.weight_decay);
  const AdamW adam;
  nb::class_<AdamW>(module, "AdamW", "The arithmetic and the defaults of torch.optim.AdamW.")
      .def(nb::init<float, float, float, float, float>(), "learning_rate"_a = adam.learning_rate, nb::kw_only(),
           "beta1"_a = adam.beta1, "beta2"_a = adam.beta2, "epsilon"_a = adam.epsilon,
           "weight_decay"_a = adam.weight_decay);
  nb::class_<ParameterGroup>(module, "ParameterGroup", "Changes how the parameters that match a pattern are trained.")
      .def(nb::init<std::string, std::optional<bool>, std::optional<float>, std::optional<float>>(), "pattern"_a,
           nb::kw_only(), "frozen"_a = nb::none(), "rate_factor"_a = nb::none(), "weight_decay"_a = nb::none());
  const Schedule schedule;
  nb::class_<Schedule>(module, "Schedule", "What the learning rate is multiplied by at each step.")
      .def(
          "__init__",
          [](Schedule* self, const std::string& scaling, std::uint64_t warmup_steps, const std::string& decay,
             std::uint64_t decay_steps, double decay_factor, double floor) {
            new (self) Schedule{one_of<Schedule::Scaling>("scaling", train::kScalings, scaling),
                                warmup_steps,
                                one_of<Schedule::Decay>("decay", train::kDecays, decay),
                                decay_steps,
                                decay_factor,
                                floor};
          },
          nb::kw_only(), "scaling"_a = "none", "warmup_steps"_a = 0, "decay"_a = "none", "decay_steps"_a = 0,
          "decay_factor"_a = schedule.decay_factor, "floor"_a = 0.0);
}

}  // namespace

void add_options(nb::module_& module) {
  add_optimizers(module);
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("step", &Evaluation::step)
      .def_ro("samples", &Evaluation::samples)
      .def_ro("loss", &Evaluation::loss)
      .def_ro("accuracy", &Evaluation::accuracy)
      .def_ro("metrics", &Evaluation::metrics)
      .def("__repr__", [](const Evaluation& self) { return fmt::format("step {}: {}", self.step, to_text(self)); });
  nb::class_<Progress>(module, "Progress")
      .def_ro("steps", &Progress::steps)
      .def_ro("loss", &Progress::loss)
      .def_ro("samples_per_second", &Progress::samples_per_second);
  nb::class_<Report>(module, "Report")
      .def("text", [](const Report& self) { return decoded(to_text(self)); })
      .def("json", [](const Report& self) { return to_json(self); });
  module.attr("default_bucket_bytes") = kDefaultBucketBytes;
}

}  // namespace ringside::python
