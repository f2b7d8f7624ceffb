#include "runtime/train/model_runner.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "platform/base/random.hpp"
#include "platform/device/transfer.hpp"
#include "runtime/train/phases.hpp"

namespace ringside::train {

std::vector<NamedTensor> parameters_of(const Model& model) {
  std::vector<NamedTensor> tensors;
  for (const Parameter& parameter : model.parameters()) tensors.push_back({parameter.name, {.shape = parameter.shape}});
  return tensors;
}

void broadcast_tensors(detail::Rank& rank, const std::vector<NamedTensor>& tensors) {
  for (const NamedTensor& tensor : tensors)
    rank.ring.broadcast(tensor.data, tensor.spec.bytes(), DataType::kUint8, 0, rank.device.compute());
  rank.device.compute().synchronize();
}

ModelRunner::ModelRunner(detail::Rank& rank, Model& model, const collectives::Layout& layout, Reducer& reducer,
                         const TrainerOptions& options)
    : device_(rank.device),
      model_(model),
      layout_(layout),
      reducer_(reducer),
      rank_seed_(base::mix(base::mix(2, options.seed), rank.control.rank())),
      accumulation_(options.accumulation),
      parameters_(parameters_of(model)),
      weights_(device_.allocate(layout.floats * sizeof(float))) {
  if (options.accumulation < 1)
    throw InputError(fmt::format("a batch is run in 1 part or more, not {}", options.accumulation));
  device::launch(stream(), kernels::Fill{flat_weights(), 0.0F, layout_.floats});
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    parameters_[index].data = flat_weights() + layout_.parameters[index].first;
    if (rank.control.rank() != 0) continue;
    std::vector<float> values(layout_.parameters[index].count);
    model.initialise(index, values, options.seed);
    device::upload(device_, parameters_[index].data, std::as_bytes(std::span(values)));
  }
  rank.control.exchange("initialising the weights", {});
  broadcast_tensors(rank, {{.spec = {.shape = {layout.floats}}, .data = flat_weights()}});
}

ModelRunner::~ModelRunner() { device::drain(device_.compute()); }

collectives::Slice ModelRunner::slice_of(std::size_t parameter) const {
  if (parameter >= layout_.parameters.size()) {
    throw InputError(fmt::format("there is no parameter {}: the model has {}", parameter, layout_.parameters.size()));
  }
  return layout_.parameters[parameter];
}

std::optional<Work> ModelRunner::work(std::size_t samples) const {
  if (!spec_ || samples == 0) return std::nullopt;
  const std::optional<Work> work = model_.work((samples + accumulation_ - 1) / accumulation_);
  const auto passes = static_cast<double>(std::min(accumulation_, samples));
  return work ? std::optional(Work{work->operations * passes, work->bytes * passes}) : std::nullopt;
}

bool ModelRunner::is_prepared_for(const detail::BatchInfo& info) const {
  return spec_ == info.spec && info.largest_batch <= max_batch_;
}

void ModelRunner::prepare(const detail::BatchInfo& info) {
  spec_.reset();
  max_batch_ = std::max(max_batch_, info.largest_batch);
  model_.prepare(device_, info.spec, (max_batch_ + accumulation_ - 1) / accumulation_);
  scores_ = device_.allocate(2 * max_batch_ * sizeof(float));
  loss_weights_ = device_.allocate(max_batch_ * sizeof(float));
  device::launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, max_batch_});
  spec_ = info.spec;
}

Batch ModelRunner::micro_batch(const Batch& batch, std::size_t index) const {
  const SampleSpec& spec = batch.info->spec;
  const std::size_t first = first_sample_of(batch, index);
  Batch result = batch;
  result.size = first_sample_of(batch, index + 1) - first;
  result.inputs = static_cast<const std::byte*>(batch.inputs) + first * spec.input.bytes();
  result.targets = static_cast<const std::byte*>(batch.targets) + first * spec.target.bytes();
  return result;
}

void ModelRunner::select(const Batch& batch, std::size_t index) {
  first_sample_ = first_sample_of(batch, index);
  micro_batch_ = micro_batch(batch, index);
}

void ModelRunner::begin_step(std::uint64_t step) {
  training_ = true;
  step_ = step;
  has_gradient_.assign(parameters_.size(), false);
}

void ModelRunner::forward(const Batch& batch, std::size_t index) {
  const device::PhaseScope phase(device_, kForward);
  select(batch, index);
  pass_seed_ = base::mix(base::mix(rank_seed_, step_), index);
  model_.forward(*this);
}

void ModelRunner::backward() {
  const device::PhaseScope phase(device_, kBackward);
  in_backward_ = true;
  model_.backward(*this);
  in_backward_ = false;
}

void ModelRunner::gradient_ready(std::size_t parameter) {
  if (!in_backward_) throw Error("the model signalled a gradient outside its backward pass");
  static_cast<void>(slice_of(parameter));
  reducer_.gradient_ready(parameter);
  has_gradient_[parameter] = true;
}

void ModelRunner::sum_scores(const Batch& batch, kernels::StepScalars* scalars) {
  device::launch(stream(), kernels::SumColumns{&scalars->loss, scores_.data<float>(), batch.size, 2});
  device::launch(stream(), kernels::SumColumns{&scalars->weight, loss_weights_.data<float>(), batch.size, 1});
}

void ModelRunner::evaluate(const Batch& batch, kernels::StepScalars* scalars) {
  training_ = false;
  for (std::size_t index = 0; index < micro_batches(batch); ++index) {
    select(batch, index);
    model_.forward(*this);
  }
  for (const std::size_t place : batch.replaced) {
    device::launch(stream(), kernels::Fill{scores_.data<float>() + 2 * place, 0.0F, 2});
    device::launch(stream(), kernels::Fill{loss_weights_.data<float>() + place, 0.0F, 1});
  }
  sum_scores(batch, scalars);
  if (!batch.replaced.empty()) device::launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, batch.size});
}

}  // namespace ringside::train
