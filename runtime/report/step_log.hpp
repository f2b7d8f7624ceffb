#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include <ringside/device.hpp>
#include <ringside/report.hpp>
#include <ringside/trainer.hpp>

#include "pipeline/delivery.hpp"
#include "platform/device/update.hpp"
#include "runtime/job.hpp"
#include "runtime/report/histogram.hpp"
#include "runtime/report/timeline.hpp"

namespace ringside {

/// The events that bound the parts of one step.
struct StepMarks {
  /// From 1.
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  std::size_t global_size = 0;
  /// Null for a step with no batch from a loader. Valid only while the step is being queued.
  const detail::Delivery* delivery = nullptr;

  /// As in `Delivery`.
  Event asked{};
  Event delivered{};
  Event copy_started{};
  Event copied{};
  /// On the compute stream: before forward, after backward, after the wait for the gradients, after the optimizer.
  Event begun{};
  Event computed{};
  Event reduced{};
  Event ended{};
  /// On the reduce stream, round each bucket.
  std::vector<std::pair<Event, Event>> buckets{};
  bool has_ledger = false;
  bool replayed = false;
  /// Libraries load kernels and try algorithms in the first step of each size, and a capture takes a few steps more.
  bool warm_up = false;
};

/// A step that the device has finished.
struct StepRecord {
  std::uint64_t step;
  std::uint64_t epoch;
  std::size_t global_size;
  double seconds;
  const kernels::Ledger* ledger;
};

inline constexpr std::array kTimeParts{&TimeShares::input,    &TimeShares::copy,  &TimeShares::all_reduce,
                                       &TimeShares::compute,  &TimeShares::other, &TimeShares::optimizer,
                                       &TimeShares::straggler};

/// Divides a finished step's time, in seconds, with all its waiting for other ranks under `all_reduce`. `previous_end`
/// is empty after a pause that is no part of training, such as set-up or an evaluation.
TimeShares seconds_of(const StepMarks& marks, const Event& previous_end);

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
  };

  /// Those steps, or all of them while there are none.
  [[nodiscard]] Steady typical() const { return steady.steps != 0 ? steady : Steady{steps, samples, parts, seconds}; }

  std::uint64_t steps = 0;
  std::uint64_t replayed = 0;
  std::uint64_t skipped = 0;
  std::uint64_t samples = 0;
  std::size_t global_batch = 0;
  bool has_loss = false;
  TimeShares parts{};
  double seconds = 0;
  Steady steady{};
  /// By the host's clock, with pauses left out.
  double wall_seconds = 0;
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

/// Follows the steps that are in flight, and adds up where their time went once the device has finished them.
class StepLog {
 public:
  /// `on_retired` hears of each step that has a ledger.
  StepLog(detail::Job& job, std::size_t buckets, bool tracing, std::function<void(const StepRecord&)> on_retired);
  StepLog(const StepLog&) = delete;
  StepLog& operator=(const StepLog&) = delete;
  ~StepLog();

  void start_at(std::uint64_t step, double loss);
  /// Blocks until another step may be queued.
  void make_room();
  /// Marks the start of a step. Opening again drops one that was not closed.
  StepMarks& open(const Batch* batch);
  /// The step from `open` is queued in full. The ledger, on the device, may be null.
  void close(const kernels::Ledger* ledger);
  /// Waits for every step. The time until the next one is not counted.
  void pause();

  [[nodiscard]] std::uint64_t queued() const { return queued_; }
  /// The last step that every rank has retired after `make_room`, whatever else it has waited for.
  [[nodiscard]] std::uint64_t certainly_retired() const { return std::max(queued_ + 1, depth_) - depth_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] const StepTotals& totals() const { return totals_; }
  [[nodiscard]] Timeline& timeline() { return timeline_; }

 private:
  void retire_oldest();
  void add_to_totals(const StepMarks& marks, const TimeShares& parts, double seconds, const kernels::Ledger* ledger);

  detail::Job& job_;
  Device& device_;
  /// Steps in flight. A GPU needs a second to stay busy; on the CPU that would only delay news of the first.
  std::uint64_t depth_;
  std::function<void(const StepRecord&)> on_retired_;
  std::array<StepMarks, 2> in_flight_;
  Buffer ledgers_;
  std::uint64_t queued_ = 0;
  std::uint64_t loader_ = 0;
  /// Of the batches so far: a full one's and a short one's, for each loader.
  std::vector<std::size_t> sizes_;
  Event previous_end_;
  std::optional<Clock::time_point> running_since_;
  Clock::time_point last_retired_;
  Progress progress_;
  StepTotals totals_;
  Timeline timeline_;
};

}  // namespace ringside
