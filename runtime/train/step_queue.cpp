#include "runtime/train/step_queue.hpp"

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/device/backend.hpp"

namespace ringside::train {

StepQueue::StepQueue(Device& device, session::Activity& activity)
    : device_(device),
      activity_(activity),
      depth_(std::min<std::uint64_t>(device::backend_of(device)->queue_depth(), kSlots)),
      scalars_(device.allocate_pinned(kSlots * sizeof(kernels::StepScalars)).buffer) {}

StepQueue::~StepQueue() { device::drain(device_.compute()); }

void StepQueue::start_at(std::uint64_t step) {
  queued_ = finished_ = step;
  activity_.step = step + 1;
}

std::uint64_t StepQueue::begin_step() { return activity_.step = queued_ + 1; }

Event StepQueue::end_step(const kernels::StepScalars* scalars) {
  const std::size_t slot = queued_++ % kSlots;
  if (scalars != nullptr)
    device_.compute().copy(scalars_.data<kernels::StepScalars>() + slot, scalars, sizeof *scalars);
  ends_[slot] = device_.compute().record();
  activity_.step = queued_ + 1;
  return ends_[slot];
}

const kernels::StepScalars& StepQueue::wait_for_oldest() try {
  const std::size_t slot = finished_ % kSlots;
  const device::PhaseScope phase(device_, session::kWaitingForDevice);
  activity_.step = finished_ + 1;
  ends_[slot].synchronize();
  activity_.step = queued_ + 1;
  ++finished_;
  return scalars_.data<kernels::StepScalars>()[slot];
} catch (const Error&) {
  activity_.rethrow_with_step();
}

}  // namespace ringside::train
