#include "runtime/report/roofline.hpp"

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/device/backend.hpp"

namespace ringside::report {
namespace {

constexpr double kLongEnough = 2e-3;
constexpr std::size_t kMaxBytes = std::size_t{192} << 20U;

/// Doubles the size until a run takes long enough, and returns the best rate at that size, or 0.
template <class Bytes, class Run>
double rate_of(Device& device, std::size_t size, Bytes bytes_for, Run run) {
  Stream& stream = device.compute();
  for (;; size *= 2) {
    Buffer memory;
    try {
      memory = device.allocate(bytes_for(size));
    } catch (const Error&) {
      return 0;  // A model that fills the device must not cost its run the report.
    }
    device::launch(stream, kernels::Fill{memory.data<float>(), 1.0F, memory.bytes() / sizeof(float)});
    double seconds = 1e300;
    double amount = 0;
    for (int repeat = 0; repeat < 3; ++repeat) {
      const Event before = stream.record();
      amount = run(memory.data<float>(), size);
      const Event after = stream.record();
      after.synchronize();
      seconds = std::min(seconds, after.seconds_since(before));
    }
    if (seconds >= kLongEnough || bytes_for(2 * size) > kMaxBytes) return amount / seconds;
  }
}

}  // namespace

Roof measure_roof(Device& device) {
  Stream& stream = device.compute();
  const auto multiply = [&](float* memory, std::size_t n) {
    device::launch(stream, device::Gemm{memory, memory + n * n, memory + 2 * n * n, false, false, n, n, n});
    return 2.0 * static_cast<double>(n * n * n);
  };
  const auto copy = [&](float* memory, std::size_t count) {
    stream.copy(memory, memory + count, count * sizeof(float));
    return 2.0 * static_cast<double>(count * sizeof(float));
  };
  return {rate_of(
              device, 128, [](std::size_t n) { return 3 * n * n * sizeof(float); }, multiply),
          rate_of(
              device, std::size_t{1} << 20U, [](std::size_t count) { return 2 * count * sizeof(float); }, copy)};
}

}  // namespace ringside::report
