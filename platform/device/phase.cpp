#include "platform/device/phase.hpp"

#include <exception>

#include "platform/device/backend.hpp"

namespace ringside::device {

PhaseScope::PhaseScope(detail::DeviceBackend& device, const Phase& phase)
    : device_(device),
      outer_(device.observer() != nullptr ? &device.observer()->enter(phase) : nullptr),
      exceptions_(std::uncaught_exceptions()) {
  device.open_range(phase.name);
}

PhaseScope::PhaseScope(const Device& device, const Phase& phase) : PhaseScope(*backend_of(device), phase) {}

PhaseScope::~PhaseScope() {
  device_.close_range();
  if (outer_ != nullptr) device_.observer()->leave(*outer_, std::uncaught_exceptions() > exceptions_);
}

}  // namespace ringside::device
