#pragma once

// The entry to libringside_cuda.so. CUDA and cuBLAS are linked only there, so that a run on the CPU never loads them.

#include <functional>
#include <memory>

#include "platform/base/plugin.hpp"
#include "platform/device/backend.hpp"
#include "platform/topology/machine/pci_address.hpp"

namespace ringside::device {

/// Work on a GPU that may never finish, such as a collective whose peer has died.
class AsyncErrorSource {
 public:
  /// Called from any thread that waits for the GPU. Throws if the work has failed or is overdue.
  virtual void check() = 0;

 protected:
  ~AsyncErrorSource() = default;
};

/// What the NCCL module needs of a GPU.
class GpuBackend : public detail::DeviceBackend {
 public:
  /// Makes this the calling thread's current device. Throws if the device has failed.
  virtual void select() = 0;
  /// A function that does the same even after a failure, and that may outlive the device.
  [[nodiscard]] virtual std::function<void()> selector() const = 0;
  /// As `Stream::record`, for an event that is only waited for. It is cheaper, since it takes no time stamp.
  [[nodiscard]] virtual Event record_untimed(Stream& stream) = 0;
  /// Whether the stream's work is going into a CUDA graph.
  [[nodiscard]] virtual bool is_capturing(Stream& stream) = 0;
  /// Whether an event is complete. Unlike `Event::done`, it checks no `AsyncErrorSource`, so one of those may call it.
  [[nodiscard]] virtual bool reached(const Event& event) = 0;
  /// Has every wait on the device check `source`, until `unwatch`.
  virtual void watch(AsyncErrorSource& source) = 0;
  virtual void unwatch(AsyncErrorSource& source) = 0;
};

/// Opens the GPU at an address.
inline constexpr base::Plugin<std::shared_ptr<detail::DeviceBackend>(const topology::PciAddress&)> kCudaPlugin{
    "cuda", "CUDA", "'cmake --preset release $(scripts/wheels)' gets it for the next build"};

}  // namespace ringside::device
