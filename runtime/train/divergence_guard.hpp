#pragma once

#include <deque>
#include <string>

#include "platform/device/kernels/update.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::train {

/// Deals with steps whose gradient was not finite, and fails a run that has learnt nothing. The device has already
/// skipped such a step. Every rank sees the same scalars, so all of them act in the same step.
class DivergenceGuard {
 public:
  /// `may_skip` is `TrainerOptions::skip_non_finite`.
  DivergenceGuard(detail::Rank& rank, bool may_skip) : rank_(rank), may_skip_(may_skip) {}

  void note_resume(bool healthy) { resumed_unhealthy_ = !healthy; }
  void note_step(std::uint64_t step, std::uint64_t epoch, const kernels::StepScalars& scalars);
  /// Warns of each skipped step up to `last`, or throws on every rank. Collective.
  void handle_skips(std::uint64_t last);
  /// Has the job fail when its session closes if the steps so far have learnt nothing, or takes that back.
  void judge_run();

 private:
  struct Skip {
    std::uint64_t step;
    std::uint64_t epoch;
    float own_squares;
    std::uint64_t in_a_row;
  };

  void handle(const Skip& skip);
  /// Empty if a run that ended here would have gone well.
  [[nodiscard]] std::string why_nothing_was_learnt() const;

  detail::Rank& rank_;
  bool may_skip_;
  std::deque<Skip> unhandled_;
  std::uint64_t steps_ = 0;
  std::uint64_t skips_ = 0;
  std::uint64_t skips_in_a_row_ = 0;
  bool any_target_counted_ = false;
  bool resumed_unhealthy_ = false;
  bool judged_failed_ = false;
};

}  // namespace ringside::train
