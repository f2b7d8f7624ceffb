#include "runtime/report/step_marks.hpp"

#include <algorithm>

#include "platform/device/backend.hpp"

namespace ringside::report {

TimeShares seconds_of(const StepMarks& marks, const Event& previous_end) {
  TimeShares seconds{.all_reduce = marks.reduced.seconds_since(marks.computed),
                     .compute = marks.computed.seconds_since(marks.begun),
                     .optimizer = marks.ended.seconds_since(marks.reduced)};
  if (!device::is_recorded(previous_end)) return seconds;
  double stall = 0;
  double normalizing = 0;
  // A batch that is used again was not waited for again.
  if (device::is_recorded(marks.asked) && marks.asked.seconds_since(previous_end) >= 0) {
    stall = marks.delivered.seconds_since(marks.asked);
    // The stall ends with the batch's copy. Before that, the batch was still being read.
    const double copying =
        std::min(marks.copied.seconds_since(marks.asked), marks.copied.seconds_since(marks.copy_started));
    seconds.copy = std::clamp(copying, 0.0, stall);
    seconds.input = stall - seconds.copy;
    if (device::is_recorded(marks.normalized)) normalizing = marks.normalized.seconds_since(marks.delivered);
  }
  seconds.compute += normalizing;
  const double meeting = device::is_recorded(marks.met) ? marks.met.seconds_since(marks.arrived) : 0;
  seconds.all_reduce += meeting;
  seconds.other = std::max(0.0, marks.begun.seconds_since(previous_end) - stall - normalizing - meeting);
  return seconds;
}

bool is_launch_bound(const StepMarks& marks) {
  constexpr double kLittleLag = 0.1;
  if (!device::is_recorded(marks.queued)) return false;
  marks.queued.synchronize();
  return marks.ended.seconds_since(marks.queued) < kLittleLag * marks.ended.seconds_since(marks.begun);
}

}  // namespace ringside::report
