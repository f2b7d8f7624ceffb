#pragma once

#include <span>

#include <ringside/device.hpp>
#include <ringside/model.hpp>

namespace ringside::report {

/// The most that a device does in a second, or 0 where it had no memory to spare for measuring that.
struct Roof {
  /// In a matrix product of the model's own precision.
  double operations = 0;
  /// Read and written, in a copy.
  double bytes = 0;
};

/// Takes a few tens of milliseconds. Ranks that share memory should measure at the same time. It works in `spare`,
/// which it leaves full of zeros, and allocates only if that is small. It throws only if the device has failed.
Roof measure_roof(Device& device, Model& model, std::span<float> spare);

}  // namespace ringside::report
