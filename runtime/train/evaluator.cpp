#include "runtime/train/evaluator.hpp"

#include <fmt/core.h>

#include <cmath>

#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"
#include "runtime/train/loader_check.hpp"
#include "runtime/train/own_batches.hpp"

namespace ringside::train {
namespace {

constexpr std::size_t kMaxQueued = 1024;

}  // namespace

Metrics checked_metrics(const Model& model, const Evaluation& summed) {
  constexpr std::size_t kLongestName = 64;
  constexpr std::array kTaken{"step", "time", "loss", "accuracy", "evaluation_loss"};
  Metrics metrics = model.metrics(summed);
  for (const auto& [name, value] : metrics) {
    if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, base::is_plain_in_name) &&
        !base::is_among(name, kTaken))
      continue;
    throw InputError(fmt::format(
        "a metric cannot be called '{}': a name has up to {} letters, digits, '_', '-' and '.', and is not step, time, "
        "loss or accuracy",
        base::excerpt(name), kLongestName));
  }
  return metrics;
}

void skip_to_epoch_start(Loader& loader) {
  const std::uint64_t batches = loader.batches_per_epoch();
  loader.seek((loader.position() + batches - 1) / batches * batches);
}

Evaluator::Evaluator(detail::Rank& rank, ModelRunner& runner)
    : rank_(rank),
      runner_(runner),
      totals_(ModelRunner::kUsualSums + runner.model().sums().size()),
      on_device_(rank.device.allocate(totals_.size() * sizeof(float))),
      on_host_(rank.device.allocate_pinned(kMaxQueued * on_device_.bytes()).buffer) {}

Evaluator::~Evaluator() { device::drain(rank_.device.compute()); }

Evaluation Evaluator::score(Loader& loader, std::uint64_t batches, const Hooks& hooks) {
  for (std::uint64_t number = 0; number < batches; ++number) {
    const Batch& batch = loader.next();
    runner_.prepare(*batch.info);
    if (number == 0) {
      if (hooks.at_first_batch) hooks.at_first_batch(*batch.info);
      LoaderCheck(rank_).agree(*batch.info);
      runner_.borrow_state();
    }
    add(batch);
    if (hooks.check_signals && is_time_to_check_signals()) hooks.check_signals();
  }
  Evaluation all = finish();
  rank_.warnings.share(loader.warnings());
  return all;
}

Evaluation Evaluator::score(const BatchSource& source, std::uint64_t max_batches) {
  runner_.borrow_state();
  OwnBatches batches(rank_);
  for (std::uint64_t number = 0; number < max_batches; ++number) {
    const Tensors tensors = source(number);
    if (tensors.empty()) break;
    const Batch& batch = batches.take_alone(tensors);
    runner_.prepare(*batch.info);
    add(batch);
    if (!rank_.device.is_cuda()) collect();  // The source may now change its tensors.
  }
  return finish();
}

void Evaluator::add(const Batch& batch) {
  if (queued_ == kMaxQueued) collect();
  runner_.evaluate(batch, on_device_.data<float>());
  rank_.device.compute().copy(on_host_.data() + queued_++ * on_device_.bytes(), on_device_.data(), on_device_.bytes());
  samples_ += batch.size - batch.replaced.size();
}

void Evaluator::collect() {
  rank_.device.compute().synchronize();
  for (std::size_t at = 0; at < queued_ * totals_.size(); ++at)
    totals_[at % totals_.size()] += on_host_.data<float>()[at];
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
  std::vector<double> sums(totals_.size());
  for (const nlohmann::json& theirs : rank_.control.exchange("evaluation", {samples_, totals_})) {
    all.samples += theirs[0].get<std::uint64_t>();
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += theirs[1].at(index).get<double>();
  }
  if (all.samples == 0) throw collectives::SharedFailure("an evaluation got no samples on any rank", 2);
  all.loss = sums[0] / sums[2];
  // Outputs that are not numbers still have a first largest one, which is sometimes right.
  const bool is_finite = std::isfinite(all.loss);
  all.accuracy = is_finite ? sums[1] / sums[2] : NAN;
  for (std::size_t index = ModelRunner::kUsualSums; const std::string& name : runner_.model().sums())
    all.metrics[name] = is_finite ? sums[index++] : NAN;
  all.metrics = checked_metrics(runner_.model(), all);
  if (!is_finite) rank_.warnings.share({"the loss on the test set is not finite, so its accuracy is unknown"});
  return all;
}

}  // namespace ringside::train
