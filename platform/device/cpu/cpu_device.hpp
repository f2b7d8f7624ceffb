#pragma once

#include <memory>

#include "platform/device/backend.hpp"

namespace ringside::device {

/// A device whose streams are threads. Its matrix products use as many threads as the process has CPUs.
std::shared_ptr<detail::DeviceBackend> make_cpu_device();

}  // namespace ringside::device
