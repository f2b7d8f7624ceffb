#include "runtime/report/timeline.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "collectives/control/exchange_arrays.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "platform/device/backend.hpp"
#include "runtime/report/trace.hpp"

namespace ringside::report {
namespace {

/// In the order of `Timeline::Part`.
constexpr std::array kPartNames{"input", "copy", "compute", "all_reduce", "optimizer", "copying", "bucket"};

}  // namespace

double clock_offset(collectives::ControlPlane& control) {
  // Whatever a rank put into an exchange, it put there before any other rank came out of it.
  double least = -1e300;
  double most = 1e300;
  double entered = -1e300;
  for (int round = 0; round < 8; ++round) {
    const double entering = base::now_seconds();
    const double leader = control.exchange("aligning clocks", entering).front();
    most = std::min(most, base::now_seconds() - leader);
    least = std::max(least, entered - leader);
    entered = entering;
  }
  // Ranks that share a clock need no estimate.
  return least <= 0 && most >= 0 ? 0 : (least + most) / 2;
}

void start_at_zero(std::vector<TimelineSpan>& spans) {
  double earliest = INFINITY;
  for (const TimelineSpan& span : spans) earliest = std::min(earliest, span.start);
  for (TimelineSpan& span : spans) span.start -= earliest;
}

void keep_what_is_shown(std::vector<TimelineSpan>& spans) {
  // All ranks have taken the same steps, and each rank's spans are in order.
  const std::uint64_t last_step = spans.empty() ? 0 : spans.back().step;
  std::erase_if(spans, [&](const TimelineSpan& span) {
    return span.rank >= Timeline::kShownRanks || span.step + Timeline::kShownSteps <= last_step;
  });
  spans.shrink_to_fit();
}

std::size_t Timeline::capacity_for(int ranks, std::size_t buckets, bool tracing) {
  return std::max(kShownSteps * (kPartNames.size() + buckets), tracing ? kMaxSpans / ranks : 0);
}

void Timeline::push(std::uint64_t step, Part part, double start, double seconds) {
  if (seconds > 0) spans_[count_++ % spans_.size()] = {step, last_time_ + start, static_cast<float>(seconds), part};
}

void Timeline::add(const StepMarks& marks, const TimeShares& parts) {
  if (device::is_recorded(last_begun_)) last_time_ += marks.begun.seconds_since(last_begun_);
  last_begun_ = marks.begun;
  if (device::is_recorded(marks.copied)) {
    const double delivered = marks.delivered.seconds_since(marks.begun);
    push(marks.step, Part::kInput, delivered - parts.copy - parts.input, parts.input);
    push(marks.step, Part::kCopy, delivered - parts.copy, parts.copy);
    push(marks.step, Part::kCopying, marks.copy_started.seconds_since(marks.begun),
         marks.copied.seconds_since(marks.copy_started));
  }
  push(marks.step, Part::kCompute, 0, parts.compute);
  for (const auto& [before, after] : marks.buckets)
    push(marks.step, Part::kBucket, before.seconds_since(marks.begun), after.seconds_since(before));
  const double waiting = marks.reduced.seconds_since(marks.computed);
  push(marks.step, Part::kAllReduce, parts.compute, waiting);
  push(marks.step, Part::kOptimizer, parts.compute + waiting, parts.optimizer);
}

std::vector<TimelineSpan> Timeline::spans_of_job(detail::Rank& rank, bool all_ranks) const {
  const Event anchor = rank.device.compute().record();
  anchor.synchronize();
  const double origin = count_ == 0 ? 0 : base::now_seconds() - anchor.seconds_since(last_begun_) - last_time_;
  const double shift = origin - clock_offset(rank.control);
  const std::uint64_t kept =
      all_ranks || rank.control.rank() < kShownRanks ? std::min<std::uint64_t>(count_, spans_.size()) : 0;
  std::vector<Span> own;
  for (std::uint64_t index = count_ - kept; index < count_; ++index)
    own.emplace_back(spans_[index % spans_.size()]).start += shift;

  std::vector<TimelineSpan> spans;
  for (int from = 0;
       const std::vector<Span>& theirs : collectives::exchange_arrays(rank.control, "the timeline", own)) {
    for (const Span& span : theirs)
      spans.push_back({from, span.step, kPartNames.at(static_cast<std::size_t>(span.part)), span.start, span.seconds});
    ++from;
  }
  start_at_zero(spans);
  return spans;
}

std::vector<TimelineSpan> Timeline::gather(detail::Rank& rank, const std::filesystem::path& trace_file) const {
  const bool tracing = rank.control.exchange("the timeline", !trace_file.empty()).front();
  std::vector<TimelineSpan> spans = spans_of_job(rank, tracing);

  std::vector<std::string> warnings;
  try {
    const base::Ending ending = base::ending_for(!rank.failure_at_close.empty(), count_ != 0);
    if (tracing && rank.control.rank() == 0)
      base::write_results({.files = {{trace_file, trace_json(rank.control, spans)}}, .ending = ending}, rank.log);
  } catch (const Error& error) {
    warnings.emplace_back(error.what());  // The report is worth more than the trace.
  }
  if (tracing) rank.warnings.share(warnings);
  keep_what_is_shown(spans);
  return spans;
}

}  // namespace ringside::report
