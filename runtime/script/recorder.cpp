#include "runtime/script/recorder.hpp"

#include <algorithm>
#include <utility>

#include "runtime/report/step_marks.hpp"

namespace ringside::script {
namespace {

/// A script that never takes a step must not make any list grow without end.
constexpr std::size_t kLongestList = 1024;

std::size_t most_common(const std::map<std::size_t, std::uint64_t>& counts) {
  const auto found =
      std::ranges::max_element(counts, {}, [](const auto& one) { return std::pair(one.second, one.first); });
  return found == counts.end() ? 0 : found->first;
}

/// Null for `other`, which a timeline leaves blank.
const char* name_of(double TimeShares::*part) {
  if (part == &TimeShares::input) return "input";
  if (part == &TimeShares::compute) return "compute";
  if (part == &TimeShares::all_reduce) return "all_reduce";
  return part == &TimeShares::optimizer ? "optimizer" : nullptr;
}

}  // namespace

void Recorder::record(const Moment& moment) {
  const double time = std::max(moment.time, booked_until_.value_or(moment.time));
  switch (moment.mark) {
    case Mark::kFetchBegin:
      return book(&TimeShares::other, time);
    case Mark::kFetchEnd:
    case Mark::kEpochEnd:
      note_fetch(moment);
      book(&TimeShares::input, time);
      in_candidate_ = in_candidate_ && moment.mark == Mark::kFetchEnd;
      return;
    case Mark::kForward:
      forward_samples_ = moment.samples;
      return book(&TimeShares::other, time);
    case Mark::kBackwardBegin:
      take_batch();
      ++step_.passes;
      seen.backward = in_backward_ = true;
      gradients_done_ = false;
      return book(&TimeShares::compute, time);
    case Mark::kGradientsDone:
      gradients_done_ = true;
      return book(&TimeShares::compute, time);
    case Mark::kBackwardEnd:
      in_backward_ = false;
      return book(gradients_done_ ? &TimeShares::all_reduce : &TimeShares::compute, time);
    case Mark::kWaitBegin:
      (in_backward_ ? seen.collectives_in_backward : seen.collectives) = true;
      if (!booked_until_) return;  // Training has not begun.
      if (undecided_.size() == kLongestList) return book(&TimeShares::other, time);
      undecided_.emplace_back(*booked_until_, time);
      booked_until_ = time;
      return;
    case Mark::kWaitEnd:
      if (booked_until_) book(&TimeShares::all_reduce, time);
      return;
    case Mark::kOptimizerBegin:
      seen.optimizer = in_optimizer_ = true;
      return book(&TimeShares::other, time);
    case Mark::kOptimizerEnd:
      book(&TimeShares::optimizer, time);
      return end_optimizer(moment.source);
  }
}

void Recorder::book(Part part, double until) {
  TimeShares& account = in_candidate_ ? candidates_.back().parts : step_.parts;
  const auto add = [&](double start, double end) {
    account.*part += end - start;
    if (name_of(part) == nullptr || end <= start) return;
    if (spans_.size() == max_spans_) spans_.pop_front();
    spans_.push_back({.step = totals_.steps + 1, .part = name_of(part), .start = start, .seconds = end - start});
  };
  if (part != &TimeShares::all_reduce) {
    for (const auto& [start, end] : undecided_) add(start, end);
    undecided_.clear();
  }
  add(booked_until_.value_or(until), until);
  booked_until_ = until;
}

void Recorder::note_fetch(const Moment& moment) {
  in_candidate_ = moment.source != feeding_.source;
  if (in_candidate_) {
    const auto known = std::ranges::find(candidates_, moment.source, &Feed::source);
    if (known != candidates_.end()) {
      std::rotate(known, known + 1, candidates_.end());
    } else {
      if (candidates_.size() == kLongestList) settle_oldest_candidate();
      candidates_.push_back({.source = moment.source});
    }
  }
  Feed& feed = in_candidate_ ? candidates_.back() : feeding_;
  feed.is_over = moment.mark == Mark::kEpochEnd;
  if (moment.samples == 0) return;
  if (feed.sizes.size() == kLongestList) {
    feed.sizes.back() += moment.samples;
  } else {
    feed.sizes.push_back(moment.samples);
  }
}

void Recorder::settle(const Feed& feed, bool is_evaluation) {
  if (is_evaluation) {
    step_.evaluating += report::sum_of(feed.parts);
    return;
  }
  for (const auto part : report::kTimeParts) step_.parts.*part += feed.parts.*part;
}

/// A single batch from a second loader is taken for a part of the step's input.
void Recorder::settle_oldest_candidate() {
  const Feed& feed = candidates_.front();
  settle(feed, feed.sizes.size() > (feed.is_over ? 0 : 1));
  candidates_.pop_front();
}

/// Decides which batch a backward pass is for, if any.
void Recorder::take_batch() {
  const auto may_feed = [](const Feed& feed) { return !feed.is_over && !feed.sizes.empty(); };
  if (const auto last = std::find_if(candidates_.rbegin(), candidates_.rend(), may_feed);
      feeding_.sizes.empty() && last != candidates_.rend()) {
    feeding_ = std::move(*last);
    candidates_.erase(std::next(last).base());
    settle(feeding_, false);
  }
  while (!candidates_.empty()) settle_oldest_candidate();
  in_candidate_ = false;

  std::size_t samples = std::exchange(forward_samples_, 0);
  if (feeding_.sizes.empty()) {
    seen.forward = seen.forward || samples != 0;
  } else {
    seen.loader = true;
    samples = feeding_.sizes.front();
    feeding_.sizes.pop_front();
  }
  step_.samples += samples;
  step_.has_batch = step_.has_batch || samples != 0;
}

/// A loop may have several optimizers. Its step ends with the first of them to follow a new batch.
void Recorder::end_optimizer(std::uint64_t optimizer) {
  if (!std::exchange(in_optimizer_, false)) return;  // It has called its base class's step, which has ended first.
  const bool is_usual = optimizer == optimizer_.value_or(optimizer);
  if (!seen.backward && is_usual) {
    take_batch();
    step_.passes = 1;
  }
  const std::size_t passes = std::exchange(step_.passes, 0);
  if (passes == 0 || !(step_.has_batch || is_usual)) return;

  // One batch may have been fetched ahead. Any more were joined to those that the passes used.
  for (; feeding_.sizes.size() > 1; feeding_.sizes.pop_front()) step_.samples += feeding_.sizes.front();
  const bool warm_up = totals_.steps < kWarmUpSteps;
  if (!warm_up) totals_.pauses.evaluating += step_.evaluating;
  totals_.add(step_.parts, step_.samples, warm_up);
  ++steps_by_samples_[step_.samples];
  ++steps_by_passes_[passes];
  optimizer_ = optimizer;
  step_ = {};
}

std::size_t Recorder::usual_samples() const { return most_common(steps_by_samples_); }

std::size_t Recorder::usual_passes() const { return most_common(steps_by_passes_); }

}  // namespace ringside::script
