#pragma once

#include <array>
#include <optional>
#include <vector>

#include <ringside/loader.hpp>

#include "platform/base/clock.hpp"
#include "runtime/report/cpu_meter.hpp"
#include "runtime/report/gpu_meter.hpp"
#include "runtime/report/step_marks.hpp"
#include "runtime/report/step_totals.hpp"
#include "runtime/report/timeline.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::report {

/// What a finished step has computed, over all ranks.
struct StepOutcome {
  double loss_sum = 0;
  /// What that is divided by.
  double loss_weight = 0;
  /// Its gradient was not finite, so it was not applied.
  bool skipped = false;
};

struct FinishedStep {
  std::uint64_t number = 0;
  std::uint64_t epoch = 0;
  /// Over all ranks.
  std::size_t samples = 0;
  double seconds = 0;
};

/// Records where the time of each step goes. It only marks streams and adds up, and never waits or decides anything,
/// so any training loop can feed it. A steady step allocates nothing here.
///
/// The loop calls `begin_step`, the marks and `end_step` as it queues a step, and `collect` once that has finished.
class StepRecorder {
 public:
  /// The most steps that may have begun and not been collected.
  static constexpr std::size_t kMaxInFlight = 2;

  /// The rank must outlive it. With `tracing`, the timeline keeps many more steps.
  StepRecorder(detail::Rank& rank, std::size_t buckets, bool tracing);

  /// Goes on from a checkpoint, before the first step.
  void start_at(std::uint64_t step, double loss);

  /// These two enclose a wait for the other ranks that comes before a step.
  void begin_meeting();
  void end_meeting();
  /// `batch` is null for a step that no loader feeds. Beginning again drops a step that has not ended.
  void begin_step(std::uint64_t step, const Batch* batch);
  void note_replay(bool replayed, bool warm_up);
  /// These two enclose a bucket's all-reduce, on its stream.
  void begin_bucket(Stream& stream);
  void end_bucket(Stream& stream);
  /// Backward is queued, so the compute stream has only the gradients left to wait for.
  void end_backward();
  void end_reduction();
  /// `ended` follows all of the step's work on the compute stream.
  void end_step(const Event& ended);
  /// Since the last step ended, the compute stream has been held up for a checkpoint.
  void end_save();

  /// Adds up the oldest step, which must have finished.
  FinishedStep collect(const std::optional<StepOutcome>& outcome);
  /// The time until the next step is no part of training. Every step must have been collected.
  void pause();
  /// Says what a part of that time went to. It counts only if another step follows.
  void add_pause(double StepTotals::Pauses::*kind, base::Seconds length);

  [[nodiscard]] const StepTotals& totals() const { return totals_; }
  /// Sets `cpu_wait_fraction` and `usage`, apart from `saving_cpus`. The recorder must be paused.
  void describe_usage(RankReport& rank) const;
  [[nodiscard]] const Timeline& timeline() const { return timeline_; }

 private:
  void note_loader(const detail::BatchInfo& info);
  void add_times(const StepMarks& marks, const TimeShares& parts);
  void start_meters();

  Stream& compute_;
  /// On a GPU. Nothing runs on it, so its events show the host's time on the device's clock.
  std::optional<Stream> idle_;
  topology::CpuSet cpus_;
  CpuMeter cpu_meter_;
  std::optional<CpuCounters> counters_at_start_;
  std::optional<GpuMeter> gpu_meter_;
  Event saved_;
  Event arrived_;
  Event met_;
  StepTotals::Pauses pending_pauses_;
  bool alone_;
  std::array<StepMarks, kMaxInFlight> in_flight_;
  StepMarks* current_ = nullptr;
  /// The current step's, or null.
  const detail::BatchInfo* batch_info_ = nullptr;
  std::uint64_t loader_ = 0;
  /// The sizes of batch so far: a full one's and a short one's, for each loader.
  std::vector<std::size_t> sizes_;
  Event previous_end_;
  std::optional<base::Clock::time_point> running_since_;
  base::Clock::time_point last_collected_;
  StepTotals totals_;
  Timeline timeline_;
};

}  // namespace ringside::report
