#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringside/loader.hpp>

#include "platform/base/clock.hpp"
#include "runtime/report/cpu_meter.hpp"
#include "runtime/report/gpu_meter.hpp"
#include "runtime/report/histogram.hpp"
#include "runtime/report/step_marks.hpp"
#include "runtime/report/timeline.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::report {

/// What a rank's finished steps add up to.
struct StepTotals {
  /// How many of the latest steps' waits are kept, to be compared between ranks.
  static constexpr std::size_t kKeptWaits = 4096;

  struct Epoch {
    std::uint64_t epoch = 0;
    double samples = 0;
    double seconds = 0;
    double loss_sum = 0;
    double scored = 0;
  };

  /// The steps that were not warm-up.
  struct Steady {
    std::uint64_t steps = 0;
    std::uint64_t samples = 0;
    TimeShares parts{};
    double seconds = 0;
    /// The part of `parts.other` that checkpoints took, and the time of the passes that waited for launches.
    double saving = 0;
    double launch_bound = 0;
  };

  /// In which training stood still, by the host's clock.
  struct Pauses {
    double saving = 0;
    double evaluating = 0;
  };

  /// Those steps, or all of them while there are none.
  [[nodiscard]] Steady typical() const { return steady.steps != 0 ? steady : Steady{steps, samples, parts, seconds}; }

  /// The steps before this run, which a resume has skipped.
  std::uint64_t first_step = 0;
  std::uint64_t steps = 0;
  std::uint64_t replayed = 0;
  std::uint64_t skipped = 0;
  std::uint64_t samples = 0;
  std::size_t global_batch = 0;
  /// Of the last step, if the loop says.
  std::optional<double> loss{};
  TimeShares parts{};
  double seconds = 0;
  Steady steady{};
  /// By the host's clock, with pauses left out.
  double wall_seconds = 0;
  /// Only those between two steps.
  Pauses pauses{};
  /// For which the copy stream and the reduce stream were busy, hidden or not.
  double copying = 0;
  double reducing = 0;
  std::uint64_t reductions = 0;
  Histogram step_seconds{};
  std::vector<float> waits{};
  std::vector<Epoch> epochs{};
  /// Of the latest training batch's loader.
  LoaderStatistics loader{};
  int workers = 0;
  PinStatus memory{};
  std::vector<std::string> warnings{};
  /// The damaged samples that it has replaced.
  std::set<std::uint64_t> skipped_samples{};
};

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
  void add_times(const StepMarks& marks, const TimeShares& parts, double seconds);
  void start_meters();

  Stream& compute_;
  /// On a GPU. Nothing runs on it, so its events show the host's time on the device's clock.
  std::optional<Stream> idle_;
  topology::CpuSet cpus_;
  CpuMeter cpu_meter_;
  std::optional<CpuCounters> counters_at_start_;
  std::optional<GpuMeter> gpu_meter_;
  Event saved_;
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
