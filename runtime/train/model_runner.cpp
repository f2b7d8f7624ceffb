#include "runtime/train/model_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "platform/base/random.hpp"
#include "runtime/train/phases.hpp"

namespace ringside::train {

ModelRunner::ModelRunner(detail::Rank& rank, Model& model, const Parameters& parameters, Reducer* reducer,
                         const TrainerOptions& options)
    : rank_(rank),
      model_(model),
      parameters_(parameters),
      reducer_(reducer),
      rank_seed_(base::mix(base::mix(2, options.seed), rank.control.rank())),
      accumulation_(options.accumulation),
      own_sums_(model.sums().size()) {
  if (options.accumulation < 1)
    throw InputError(fmt::format("a batch is run in 1 part or more, not {}", options.accumulation));
  model.attach(*this, parameters.memory());
}

ModelRunner::~ModelRunner() {
  device::drain(rank_.device.compute());
  try {
    if (std::uncaught_exceptions() == 0) model_.detach();  // After a failure, the device may never answer.
  } catch (const std::exception& error) {
    rank_.log.warning(fmt::format("the model could not keep its weights: {}", error.what()));
  }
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
  if (is_prepared_for(info)) return;
  stream().synchronize();
  spec_.reset();
  max_batch_ = std::max(max_batch_, info.largest_batch);
  model_.prepare(rank_.device, info.spec, (max_batch_ + accumulation_ - 1) / accumulation_);
  scores_ = rank_.device.allocate(2 * max_batch_ * sizeof(float));
  loss_weights_ = rank_.device.allocate(max_batch_ * sizeof(float));
  sums_ = rank_.device.allocate(own_sums_ * max_batch_ * sizeof(float));
  device::launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, max_batch_});
  spec_ = info.spec;
}

void ModelRunner::borrow_state() {
  const std::vector<NamedTensor> state = model_.state();
  if (rank_.control.rank() != 0 && !has_borrowed_) {
    for (std::size_t index = 0; index < state.size(); ++index) {
      if (index == own_state_.size()) own_state_.push_back(rank_.device.allocate(state[index].spec.bytes()));
      stream().copy(own_state_[index].data(), state[index].data, own_state_[index].bytes());
    }
    has_borrowed_ = true;
  }
  broadcast_tensors(rank_, state);
}

void ModelRunner::return_state() {
  if (!std::exchange(has_borrowed_, false)) return;
  for (auto own = own_state_.begin(); const NamedTensor& tensor : model_.state()) {
    stream().copy(tensor.data, own->data(), own->bytes());
    ++own;
  }
}

Batch ModelRunner::micro_batch(const Batch& batch, std::size_t index) const {
  const SampleSpec& spec = batch.info->spec;
  const std::size_t first = first_sample_of(batch, index);
  Batch result = batch;
  result.first = first;
  result.size = first_sample_of(batch, index + 1) - first;
  result.inputs = static_cast<const std::byte*>(batch.inputs) + first * spec.input.bytes();
  result.targets = static_cast<const std::byte*>(batch.targets) + first * spec.target.bytes();
  return result;
}

void ModelRunner::begin_step(std::uint64_t step) {
  training_ = true;
  step_ = step;
  has_gradient_.assign(parameters_.trained().size(), false);
}

void ModelRunner::forward(const Batch& batch, std::size_t index) {
  const device::PhaseScope phase(rank_.device, kForward);
  micro_batch_ = micro_batch(batch, index);
  pass_seed_ = base::mix(base::mix(rank_seed_, step_), index);
  model_.forward(*this);
}

void ModelRunner::backward() {
  const device::PhaseScope phase(rank_.device, kBackward);
  in_backward_ = true;
  model_.backward(*this);
  in_backward_ = false;
}

void ModelRunner::gradient_ready(std::size_t parameter) {
  if (!in_backward_) throw Error("the model signalled a gradient outside its backward pass");
  const std::optional<std::size_t> number = parameters_.trained_number(parameter);
  if (!number) return;
  reducer_->gradient_ready(*number);
  has_gradient_[*number] = true;
}

float* ModelRunner::gradient(std::size_t parameter) {
  if (const auto number = parameters_.trained_number(parameter))
    return reducer_->gradients() + reducer_->layout().parameters[*number].first;
  Buffer& ignored = ignored_gradients_[parameter];
  if (ignored.bytes() == 0) ignored = rank_.device.allocate(parameters_.at(parameter).spec.bytes());
  return ignored.data<float>();
}

std::size_t ModelRunner::bucket(std::size_t parameter) const {
  const std::optional<std::size_t> number = parameters_.trained_number(parameter);
  return number ? reducer_->layout().bucket_of[*number] : SIZE_MAX;
}

void ModelRunner::sum_scores(const Batch& batch, kernels::StepScalars* scalars) {
  device::launch(stream(), kernels::SumColumns{&scalars->loss, scores_.data<float>(), batch.size, 2});
  device::launch(stream(), kernels::SumColumns{&scalars->weight, loss_weights_.data<float>(), batch.size, 1});
}

void ModelRunner::evaluate(const Batch& batch, float* sums) {
  training_ = false;
  pass_seed_ = rank_seed_;
  device::launch(stream(), kernels::Fill{sums_.data<float>(), 0.0F, own_sums_ * batch.size});
  for (std::size_t index = 0; index < micro_batches(batch); ++index) {
    micro_batch_ = micro_batch(batch, index);
    model_.forward(*this);
  }
  for (const std::size_t place : batch.replaced) {
    device::launch(stream(), kernels::Fill{scores_.data<float>() + 2 * place, 0.0F, 2});
    device::launch(stream(), kernels::Fill{loss_weights_.data<float>() + place, 0.0F, 1});
    device::launch(stream(), kernels::Fill{sums_.data<float>() + own_sums_ * place, 0.0F, own_sums_});
  }
  device::launch(stream(), kernels::SumColumns{sums, scores_.data<float>(), batch.size, 2});
  device::launch(stream(), kernels::SumColumns{sums + 2, loss_weights_.data<float>(), batch.size, 1});
  if (own_sums_ != 0)
    device::launch(stream(), kernels::SumColumns{sums + kUsualSums, sums_.data<float>(), batch.size, own_sums_});
  if (!batch.replaced.empty()) device::launch(stream(), kernels::Fill{loss_weights_.data<float>(), 1.0F, batch.size});
}

}  // namespace ringside::train
