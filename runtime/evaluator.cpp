#include "runtime/evaluator.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace ringside {
namespace {

constexpr std::size_t kMostQueued = 1024;

}  // namespace

Evaluator::Evaluator(detail::Job& job, Passes& passes)
    : job_(job),
      passes_(passes),
      on_device_(job.device().allocate(sizeof(kernels::Ledger))),
      on_host_(job.device().allocate_pinned(kMostQueued * sizeof(kernels::Ledger)).buffer) {
  launch(job.device().compute(), kernels::Fill{on_device_.data<float>(), 0.0F, on_device_.bytes() / sizeof(float)});
}

Evaluator::~Evaluator() { drain(job_.device().compute()); }

void Evaluator::add(const Batch& batch) {
  if (queued_ == kMostQueued) collect();
  passes_.evaluate(batch, on_device_.data<kernels::Ledger>());
  job_.device().compute().copy(on_host_.data<kernels::Ledger>() + queued_++, on_device_.data(), on_device_.bytes());
  samples_ += batch.size - batch.replaced.size();
}

void Evaluator::collect() {
  job_.device().compute().synchronize();
  for (const kernels::Ledger& sums : std::span(on_host_.data<kernels::Ledger>(), std::exchange(queued_, 0))) {
    loss_ += sums.loss;
    right_ += sums.right;
    weight_ += sums.weight;
  }
}

bool Evaluator::is_time_to_meet() {
  constexpr Seconds kShortestGap{0.25};
  if (++batches_since_meeting_ < batches_between_meetings_) return false;
  const bool too_soon = job_.group().exchange("evaluation", Clock::now() - met_ < kShortestGap).front();
  if (too_soon) batches_between_meetings_ *= 2;
  batches_since_meeting_ = 0;
  met_ = Clock::now();
  return true;
}

Evaluation Evaluator::finish() {
  collect();
  Evaluation all;
  double weight = 0;
  for (const nlohmann::json& theirs : job_.group().exchange("evaluation", {samples_, loss_, right_, weight_})) {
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

}  // namespace ringside
