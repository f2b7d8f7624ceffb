#include "runtime/train/evaluator.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace ringside::train {
namespace {

constexpr std::size_t kMaxQueued = 1024;

}  // namespace

Evaluator::Evaluator(detail::Rank& rank, ModelRunner& runner)
    : rank_(rank),
      runner_(runner),
      on_device_(rank.device.allocate(sizeof(kernels::StepScalars))),
      on_host_(rank.device.allocate_pinned(kMaxQueued * sizeof(kernels::StepScalars)).buffer) {
  device::launch(rank.device.compute(),
                 kernels::Fill{on_device_.data<float>(), 0.0F, on_device_.bytes() / sizeof(float)});
}

Evaluator::~Evaluator() { device::drain(rank_.device.compute()); }

void Evaluator::add(const Batch& batch) {
  if (queued_ == kMaxQueued) collect();
  runner_.evaluate(batch, on_device_.data<kernels::StepScalars>());
  rank_.device.compute().copy(on_host_.data<kernels::StepScalars>() + queued_++, on_device_.data(), on_device_.bytes());
  samples_ += batch.size - batch.replaced.size();
}

void Evaluator::collect() {
  rank_.device.compute().synchronize();
  for (const kernels::StepScalars& sums : std::span(on_host_.data<kernels::StepScalars>(), queued_)) {
    loss_ += sums.loss;
    correct_ += sums.correct;
    weight_ += sums.weight;
  }
  queued_ = 0;
}

bool Evaluator::is_time_to_check_signals() {
  constexpr base::Seconds kShortestGap{0.25};
  if (++batches_since_check_ < batches_between_checks_) return false;
  const bool too_soon = rank_.control.exchange("evaluation", base::Clock::now() - checked_at_ < kShortestGap).front();
  if (too_soon) batches_between_checks_ *= 2;
  batches_since_check_ = 0;
  checked_at_ = base::Clock::now();
  return true;
}

Evaluation Evaluator::finish() {
  collect();
  Evaluation all;
  double weight = 0;
  for (const nlohmann::json& theirs : rank_.control.exchange("evaluation", {samples_, loss_, correct_, weight_})) {
    all.samples += theirs[0].get<std::uint64_t>();
    all.loss += theirs[1].get<double>();
    all.accuracy += theirs[2].get<double>();
    weight += theirs[3].get<double>();
  }
  all.loss /= weight;
  // Outputs that are not numbers still have a first largest one, which is sometimes right.
  all.accuracy = std::isfinite(all.loss) ? all.accuracy / weight : NAN;
  return all;
}

}  // namespace ringside::train
