#pragma once

#include <array>
#include <cstdint>

#include <ringside/device.hpp>

#include "platform/device/kernels/update.hpp"
#include "runtime/report/step_recorder.hpp"
#include "runtime/session/watchdog/activity.hpp"

namespace ringside::train {

/// Numbers the steps, and keeps the host from queueing more of them than the device needs to stay busy. It also tells
/// the watchdog which step the rank is in, and brings each step's scalars back to the host.
class StepQueue {
 public:
  /// Both must outlive it.
  StepQueue(Device& device, session::Activity& activity);
  StepQueue(const StepQueue&) = delete;
  StepQueue& operator=(const StepQueue&) = delete;
  ~StepQueue();

  /// Goes on from a checkpoint, before the first step.
  void start_at(std::uint64_t step);
  /// Returns the number of the step that is about to be queued, from 1. The queue must not be full.
  std::uint64_t begin_step();
  /// Ends that step, and returns the event that follows its work. `scalars` is on the device, and may be null.
  Event end_step(const kernels::StepScalars* scalars);
  /// Blocks until the oldest step has finished. Its scalars are valid until the next `end_step`.
  const kernels::StepScalars& wait_for_oldest();

  [[nodiscard]] bool is_empty() const { return finished_ == queued_; }
  [[nodiscard]] bool is_full() const { return queued_ - finished_ >= depth_; }
  /// Both count from the start of training.
  [[nodiscard]] std::uint64_t queued() const { return queued_; }
  [[nodiscard]] std::uint64_t finished() const { return finished_; }
  /// The last step that every rank has waited for once its queue is not full, whatever else it has waited for.
  [[nodiscard]] std::uint64_t finished_on_all_ranks() const { return std::max(queued_ + 1, depth_) - depth_; }

 private:
  static constexpr std::size_t kSlots = report::StepRecorder::kMaxInFlight;

  Device& device_;
  session::Activity& activity_;
  std::uint64_t depth_;
  std::array<Event, kSlots> ends_;
  Buffer scalars_;
  std::uint64_t queued_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace ringside::train
