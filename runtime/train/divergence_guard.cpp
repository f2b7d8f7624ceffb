#include "runtime/train/divergence_guard.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/base/text.hpp"
#include "runtime/train/reducer.hpp"

namespace ringside::train {
namespace {

std::string divergence(std::uint64_t skips) {
  return fmt::format(
      "the last {} had gradients that were not finite, and nothing was learnt. If training has diverged, go back to "
      "a checkpoint from before, with a lower learning rate or clipping",
      base::counted(skips, "step"));
}

}  // namespace

void DivergenceGuard::note_step(std::uint64_t step, std::uint64_t epoch, const kernels::StepScalars& scalars) {
  ++steps_;
  any_target_counted_ = any_target_counted_ || scalars.weight != 0;
  skips_in_a_row_ = scalars.is_skipped() ? skips_in_a_row_ + 1 : 0;
  if (scalars.is_skipped()) unhandled_.push_back({step, epoch, scalars.own_squares, skips_in_a_row_});
}

void DivergenceGuard::handle_skips(std::uint64_t last) {
  while (!unhandled_.empty() && unhandled_.front().step <= last) {
    const Skip skip = unhandled_.front();
    unhandled_.pop_front();
    handle(skip);
  }
}

void DivergenceGuard::handle(const Skip& skip) {
  constexpr std::uint64_t kMaxWarnings = 10;
  constexpr std::uint64_t kMaxInARow = 100;
  if (skip.in_a_row == kMaxInARow)
    throw collectives::SharedFailure(fmt::format("step {}: {}", skip.step, divergence(kMaxInARow)), 1);
  if (may_skip_ && ++skips_ > kMaxWarnings) return;
  const std::string message = fmt::format("step {}, in epoch {}: {}", skip.step, skip.epoch + 1,
                                          blame_non_finite(rank_.control, skip.own_squares));
  if (!may_skip_) {
    throw collectives::SharedFailure(
        message + ". The step was not applied. If training has diverged, try a lower learning rate or clipping", 1);
  }
  rank_.warnings.share(
      {message + (skips_ == kMaxWarnings ? ": skipped, and later ones will only be counted" : ": skipped")});
}

void DivergenceGuard::judge_run() {
  const std::string failure = why_nothing_was_learnt();
  if (!failure.empty() || judged_failed_) rank_.failure_at_close = failure;
  judged_failed_ = !failure.empty();
}

std::string DivergenceGuard::why_nothing_was_learnt() const {
  constexpr std::uint64_t kMaxAtTheEnd = 10;
  if (steps_ == 0)
    return resumed_unhealthy_ ? "the run has taken no step since a checkpoint that seems to have diverged" : "";
  if (skips_in_a_row_ >= std::min(kMaxAtTheEnd, steps_)) return divergence(skips_in_a_row_);
  return any_target_counted_ ? "" : "every target was -100, which is ignored, so nothing was learnt";
}

}  // namespace ringside::train
