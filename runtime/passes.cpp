#include "runtime/passes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "platform/device/random.hpp"
#include "runtime/agreement.hpp"
#include "runtime/weights.hpp"

namespace ringside {
namespace {

std::vector<NamedTensor> tensors_of(const Model& model) {
  std::vector<NamedTensor> tensors;
  for (const Parameter& parameter : model.parameters()) tensors.push_back({parameter.name, {.shape = parameter.shape}});
  return tensors;
}

}  // namespace

Passes::Passes(detail::Job& job, Model& model, const TrainerOptions& options)
    : device_(job.device()),
      model_(model),
      seed_(mix(mix(2, options.seed), job.group().rank())),
      accumulation_(std::max(options.accumulation, 1)),
      parameters_(tensors_of(model)),
      layout_(job.agreed_layout(parameters_, options.bucket_bytes, options.wire)),
      weights_(device_.allocate(layout_.floats * sizeof(float))),
      earlier_(device_.allocate(accumulation_ > 1 ? weights_.bytes() : 0)),
      reducer_(job, layout_, options.wire, Reduction::kSum) {
  if (options.accumulation < 1)
    throw InputError(fmt::format("a batch is run in 1 part or more, not {}", options.accumulation));
  launch(stream(), kernels::Fill{flat_weights(), 0.0F, layout_.floats});
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    parameters_[index].data = flat_weights() + layout_.parameters[index].first;
    if (job.group().rank() != 0) continue;
    std::vector<float> values(layout_.parameters[index].count);
    model.initialise(index, values, options.seed);
    upload(device_, parameters_[index].data, std::as_bytes(std::span(values)));
  }
  job.group().exchange("initialising the weights", {});
  job.communicator().broadcast(flat_weights(), layout_.floats, DataType::kFloat32, 0, stream());
  stream().synchronize();
  reducer_.warm_up();
}

Passes::~Passes() { drain(device_.compute()); }

Slice Passes::slice_of(std::size_t parameter) const {
  if (parameter >= layout_.parameters.size()) {
    throw InputError(fmt::format("there is no parameter {}: the model has {}", parameter, layout_.parameters.size()));
  }
  return layout_.parameters[parameter];
}

bool Passes::fits(const detail::Delivery& delivery) const {
  return spec_ == delivery.spec && delivery.largest_batch <= max_batch_;
}

std::optional<Work> Passes::work() const {
  if (!spec_ || training_batch_ == 0) return std::nullopt;
  const std::optional<Work> work = model_.work((training_batch_ + accumulation_ - 1) / accumulation_);
  const auto parts = static_cast<double>(std::min(accumulation_, training_batch_));
  return work ? std::optional(Work{work->operations * parts, work->bytes * parts}) : std::nullopt;
}

void Passes::prepare(const detail::Delivery& delivery) {
  spec_.reset();
  max_batch_ = std::max(max_batch_, delivery.largest_batch);
  model_.prepare(device_, delivery.spec, (max_batch_ + accumulation_ - 1) / accumulation_);
  scores_ = device_.allocate(2 * max_batch_ * sizeof(float));
  loss_weights_ = device_.allocate(max_batch_ * sizeof(float));
  launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, max_batch_});
  spec_ = delivery.spec;
}

void Passes::gradient_ready(std::size_t parameter) {
  if (!in_backward_) throw Error("the model signalled a gradient outside its backward pass");
  static_cast<void>(slice_of(parameter));
  reducer_.gradient_ready(parameter);
  has_gradient_[parameter] = true;
}

std::size_t Passes::parts_of(const Batch& batch) const { return std::min(accumulation_, batch.size); }

std::size_t Passes::first_sample_of(const Batch& batch, std::size_t part) const {
  return batch.size * part / parts_of(batch);
}

Batch Passes::part_of(const Batch& batch, std::size_t part) const {
  const SampleSpec& spec = batch.delivery->spec;
  const std::size_t first = first_sample_of(batch, part);
  Batch result = batch;
  result.size = first_sample_of(batch, part + 1) - first;
  result.inputs = static_cast<const std::byte*>(batch.inputs) + first * spec.input.bytes();
  result.targets = static_cast<const std::byte*>(batch.targets) + first * spec.target.bytes();
  return result;
}

std::vector<Batch> Passes::split(const Batch& batch) const {
  std::vector<Batch> parts(parts_of(batch));
  for (std::size_t part = 0; part < parts.size(); ++part) parts[part] = part_of(batch, part);
  return parts;
}

void Passes::forward(const Batch& batch, std::size_t part) {
  first_sample_ = first_sample_of(batch, part);
  part_ = part_of(batch, part);
  model_.forward(*this);
}

void Passes::sum_scores(const Batch& batch, kernels::Ledger* ledger) {
  launch(stream(), kernels::SumColumns{&ledger->loss, scores_.data<float>(), batch.size, 2});
  launch(stream(), kernels::SumColumns{&ledger->weight, loss_weights_.data<float>(), batch.size, 1});
}

void Passes::evaluate(const Batch& batch, kernels::Ledger* ledger) {
  training_ = false;
  for (std::size_t part = 0; part < parts_of(batch); ++part) forward(batch, part);
  for (const std::size_t place : batch.replaced) {
    launch(stream(), kernels::Fill{scores_.data<float>() + 2 * place, 0.0F, 2});
    launch(stream(), kernels::Fill{loss_weights_.data<float>() + place, 0.0F, 1});
  }
  sum_scores(batch, ledger);
  if (!batch.replaced.empty()) launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, batch.size});
}

void Passes::train(const Batch& batch, StepMarks& marks, kernels::Ledger* ledger) {
  training_ = true;
  training_batch_ = batch.delivery->largest_batch;
  has_gradient_.assign(parameters_.size(), false);
  const std::size_t parts = parts_of(batch);
  if (parts == 0) {
    reducer_.begin(&marks);
    reducer_.end_backward();
  }
  for (std::size_t part = 0; part < parts; ++part) {
    const bool last = part + 1 == parts;
    pass_seed_ = mix(mix(seed_, marks.step), part);
    {
      const During phase(*device_.backend(), Phase::kForward);
      forward(batch, part);
    }
    const During phase(*device_.backend(), Phase::kBackward);
    reducer_.begin(last ? &marks : nullptr, part > 0 ? earlier_.data<float>() : nullptr);
    in_backward_ = true;
    model_.backward(*this);
    in_backward_ = false;
    if (const std::ptrdiff_t unused = reducer_.end_backward(); unused >= 0) unused_ = &parameters_[unused];
    if (!last && part == 0) stream().copy(earlier_.data(), reducer_.gradients(), earlier_.bytes());
    if (!last && part > 0)
      launch(stream(), kernels::adding(earlier_.data<float>(), reducer_.gradients(), layout_.floats));
  }
  sum_scores(batch, ledger);
}

}  // namespace ringside
