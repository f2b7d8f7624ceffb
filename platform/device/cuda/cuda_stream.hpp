#pragma once

#include <memory>

#include "platform/device/cuda/cuda_device.hpp"

namespace ringside::device {

/// A non-blocking CUDA stream: it is never ordered with the default stream, which Ringside does not use.
std::unique_ptr<detail::StreamBackend> make_cuda_stream(std::shared_ptr<CudaDevice> device, StreamPriority priority);

/// As `GpuBackend::record_untimed`.
Event record_untimed_event(Stream& stream);

cudaEvent_t native_event(const Event& event);

}  // namespace ringside::device
