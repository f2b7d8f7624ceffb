#pragma once

#include <ringside/device.hpp>

namespace ringside::report {

/// The most that a device does in a second, or 0 where it had no memory to spare for measuring that.
struct Roof {
  /// In a float32 matrix product.
  double operations = 0;
  /// Read and written, in a copy.
  double bytes = 0;
};

/// Takes a few tens of milliseconds. Ranks that share memory should measure at the same time.
Roof measure_roof(Device& device);

}  // namespace ringside::report
