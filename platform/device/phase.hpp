#pragma once

#include <ringside/device.hpp>

namespace ringside::device {

/// A kind of work that a thread does with a device, such as waiting for input. The layer that does the work defines its
/// phase as an `inline constexpr` constant, so phases are compared by their addresses.
struct Phase {
  const char* name;
};

/// Hears of each phase that is entered and left on a device.
class PhaseObserver {
 public:
  virtual ~PhaseObserver() = default;
  /// Returns the phase that this one interrupts.
  virtual const Phase& enter(const Phase& phase) = 0;
  /// Goes back to `outer`, perhaps because an exception is on its way up.
  virtual void leave(const Phase& outer, bool by_exception) = 0;
};

/// Marks a phase until the end of its scope, for the device's observer and for NVIDIA's profilers.
class PhaseScope {
 public:
  PhaseScope(detail::DeviceBackend& device, const Phase& phase);
  PhaseScope(const Device& device, const Phase& phase);
  PhaseScope(const PhaseScope&) = delete;
  PhaseScope& operator=(const PhaseScope&) = delete;
  ~PhaseScope();

 private:
  detail::DeviceBackend& device_;
  /// Null if the device has no observer.
  const Phase* outer_;
  int exceptions_;
};

}  // namespace ringside::device
