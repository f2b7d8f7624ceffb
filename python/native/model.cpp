#include "python/native/model.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <nanobind/ndarray.h>

#include <ringside/error.hpp>

#include "platform/base/data_types.hpp"
#include "platform/device/backend.hpp"

namespace ringside::python {
namespace {

using Shape = std::vector<std::size_t>;
using FloatTensor = nb::ndarray<nb::pytorch, float>;

template <class Value>
Value* at_address(nb::handle address) {
  return reinterpret_cast<Value*>(nb::cast<std::uintptr_t>(address));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

PythonModel::PythonModel(Device& device, nb::handle runner)
    : device_(device), runner_(runner), sums_(nb::cast<std::vector<std::string>>(runner.attr("sums"))) {
  for (const nb::handle one : runner.attr("describe_parameters")())
    parameters_.push_back({nb::cast<std::string>(one[0]), nb::cast<Shape>(one[1])});
  for (const nb::handle one : runner.attr("describe_state")()) {
    const auto name = nb::cast<std::string>(one[0]);
    const auto type_name = nb::cast<std::string>(one[2]);
    const auto type = base::type_named(type_name == "bool" ? "uint8" : type_name, &base::TypeNames::numpy);
    if (!type) throw InputError(fmt::format("{} is of the type {}, which a trainer cannot keep", name, type_name));
    state_.push_back({name, {*type, nb::cast<Shape>(one[1])}, at_address<void>(one[3])});
  }
}

nb::object PythonModel::view(const float* data, const Shape& shape, nb::handle owner) const {
  const int kind = device_.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  return FloatTensor(const_cast<float*>(data), shape.size(), shape.data(), owner, nullptr, nb::dtype<float>(), kind,
                     device::backend_of(device_)->ordinal())
      .cast(nb::rv_policy::reference);
}

void PythonModel::initialise(std::size_t parameter, std::span<float> values, std::uint64_t /*seed*/) const {
  if (values.empty()) return;
  const nb::gil_scoped_acquire gil;
  const Shape& shape = parameters_[parameter].shape;
  runner_.attr("initialise")(parameter,
                             FloatTensor(values.data(), shape.size(), shape.data()).cast(nb::rv_policy::reference));
}

void PythonModel::attach(Pass& pass, const std::shared_ptr<const Buffer>& owner) {
  using Owner = std::shared_ptr<const Buffer>;
  const nb::gil_scoped_acquire gil;
  const nb::capsule keeper(new Owner(owner), [](void* copy) noexcept { delete static_cast<Owner*>(copy); });
  nb::list slots;
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Shape& shape = parameters_[index].shape;
    slots.append(nb::make_tuple(view(pass.weights(index), shape, keeper),
                                pass.trains(index) ? view(pass.gradient(index), shape, {}) : nb::none(),
                                pass.bucket(index)));
  }
  const auto signal = [&pass](const std::vector<std::size_t>& ready) {
    for (const std::size_t index : ready) pass.gradient_ready(index);
  };
  runner_.attr("attach")(slots, nb::cpp_function(signal, WithoutGil()));
  malloc_trim(0);  // The module's own copies of the weights have just been freed.
}

void PythonModel::forward(Pass& pass) {
  Stream& stream = pass.stream();
  // On the CPU, PyTorch computes on this thread, which must first let the stream catch up.
  if (!device_.is_cuda()) stream.synchronize();
  const std::size_t samples = pass.batch().size;
  const float* totals = nullptr;
  {
    const nb::gil_scoped_acquire gil;
    totals = at_address<float>(runner_.attr("forward")(pass.training(), pass.seed()));
  }
  // The first sample stands for them all.
  const auto write = [&](float* rows, std::size_t columns) {
    device::launch(stream, kernels::Fill{rows, 0.0F, samples * columns});
    stream.copy(rows, totals, columns * sizeof(float));
    totals += columns;
  };
  write(pass.scores(), 2);
  write(pass.loss_weights(), 1);
  if (!pass.training() && !sums_.empty()) write(pass.sums(), sums_.size());
}

void PythonModel::backward(Pass& pass) {
  const nb::gil_scoped_acquire gil;
  runner_.attr("backward")(pass.batch().global_size);
}

Metrics PythonModel::metrics(const Evaluation& summed) const {
  const nb::gil_scoped_acquire gil;
  return nb::cast<Metrics>(runner_.attr("metrics")(nb::cast(summed, nb::rv_policy::copy)));
}

Execution PythonModel::execution() const {
  const nb::gil_scoped_acquire gil;
  return {.peak_device_bytes = nb::cast<std::uint64_t>(runner_.attr("peak_device_bytes")())};
}

}  // namespace ringside::python
