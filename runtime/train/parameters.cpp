#include "runtime/train/parameters.hpp"

#include <fmt/core.h>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/device/backend.hpp"
#include "platform/device/transfer.hpp"

namespace ringside::train {

std::vector<NamedTensor> parameters_of(const Model& model, const std::vector<Treatment>& treatments, bool frozen) {
  std::vector<NamedTensor> tensors;
  for (std::size_t index = 0; const Parameter& parameter : model.parameters()) {
    if (treatments.at(index++).frozen == frozen) tensors.push_back({parameter.name, {.shape = parameter.shape}});
  }
  return tensors;
}

void broadcast_tensors(detail::Rank& rank, const std::vector<NamedTensor>& tensors) {
  for (const NamedTensor& tensor : tensors)
    rank.ring.broadcast(tensor.data, tensor.spec.bytes(), DataType::kUint8, 0, rank.device.compute());
  rank.device.compute().synchronize();
}

Parameters::Parameters(detail::Rank& rank, const Model& model, const std::vector<Treatment>& treatments,
                       const collectives::Layout& layout, std::uint64_t seed)
    : rank_(rank) {
  std::vector<TensorSpec> frozen_specs;
  for (const NamedTensor& tensor : parameters_of(model, treatments, true)) frozen_specs.push_back(tensor.spec);
  const collectives::Layout frozen = collectives::lay_out(frozen_specs, kDefaultBucketBytes);
  weights_ = std::make_shared<Buffer>(rank.device.allocate((layout.floats + frozen.floats) * sizeof(float)));
  device::launch(rank.device.compute(), kernels::Fill{flat(), 0.0F, layout.floats + frozen.floats});

  for (const Parameter& parameter : model.parameters()) {
    const std::size_t index = all_.size();
    NamedTensor& tensor = all_.emplace_back(NamedTensor{parameter.name, {.shape = parameter.shape}});
    if (treatments[index].frozen) {
      tensor.data = flat() + layout.floats + frozen.parameters[index - trained_.size()].first;
      trained_numbers_.emplace_back();
    } else {
      tensor.data = flat() + layout.parameters[trained_.size()].first;
      trained_numbers_.emplace_back(trained_.size());
      trained_.push_back(tensor);
    }
    if (rank.control.rank() != 0) continue;
    std::vector<float> values(tensor.spec.elements());
    model.initialise(index, values, seed);
    device::upload(rank.device, tensor.data, std::as_bytes(std::span(values)));
  }
  broadcast();
}

Parameters::~Parameters() { device::drain(rank_.device.compute()); }

const NamedTensor& Parameters::at(std::size_t parameter) const {
  if (parameter >= all_.size())
    throw InputError(fmt::format("there is no parameter {}: the model has {}", parameter, all_.size()));
  return all_[parameter];
}

std::optional<std::size_t> Parameters::trained_number(std::size_t parameter) const {
  static_cast<void>(at(parameter));
  return trained_numbers_[parameter];
}

void Parameters::broadcast() {
  rank_.control.exchange("initialising the weights", {});  // Rank 0 may have failed instead.
  broadcast_tensors(rank_, {{.spec = {.shape = {weights_->bytes() / sizeof(float)}}, .data = flat()}});
}

}  // namespace ringside::train
