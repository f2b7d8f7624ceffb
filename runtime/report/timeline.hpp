#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <ringside/report.hpp>

#include "runtime/report/step_marks.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::report {

/// When each part of a rank's latest steps ran, in fixed memory.
class Timeline {
 public:
  /// Over all ranks, when tracing.
  static constexpr std::size_t kMaxSpans = 200'000;
  /// What a report always has.
  static constexpr std::size_t kShownSteps = 4;
  static constexpr int kShownRanks = 16;

  static std::size_t capacity_for(int ranks, std::size_t buckets, bool tracing);
  explicit Timeline(std::size_t capacity) : spans_(capacity) {}

  void add(const StepMarks& marks, const TimeShares& parts);
  /// Puts all ranks' spans on rank 0's clock, has rank 0 write them to `trace_file` unless that is empty, and returns
  /// the last few steps of the first few ranks. Collective.
  std::vector<TimelineSpan> gather(detail::Rank& rank, const std::filesystem::path& trace_file) const;

 private:
  enum class Part : std::uint32_t { kInput, kCopy, kCompute, kAllReduce, kOptimizer, kCopying, kBucket };

  struct Span {
    std::uint64_t step;
    double start;
    float seconds;
    Part part;
  };

  /// Every rank's spans, with times from the earliest of them. Only the first few ranks have any, unless `all_ranks`.
  [[nodiscard]] std::vector<TimelineSpan> spans_of_job(detail::Rank& rank, bool all_ranks) const;
  void push(std::uint64_t step, Part part, double start, double seconds);

  std::vector<Span> spans_;
  std::uint64_t count_ = 0;
  /// Times are kept from the first step's start, and advanced step by step, as a GPU measures only short ones well.
  Event last_begun_;
  double last_time_ = 0;
};

/// How far this rank's steady clock is ahead of rank 0's, to within half a round trip. Collective.
double clock_offset(collectives::ControlPlane& control);

/// Counts the times from the earliest span.
void start_at_zero(std::vector<TimelineSpan>& spans);
/// Leaves the last few steps of the first few ranks.
void keep_what_is_shown(std::vector<TimelineSpan>& spans);

}  // namespace ringside::report
