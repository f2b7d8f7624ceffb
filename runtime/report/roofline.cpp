#include "runtime/report/roofline.hpp"

#include <algorithm>

#include "platform/device/backend.hpp"

namespace ringside::report {
namespace {

constexpr double kLongEnough = 2e-3;
/// Smaller products would not reach the peak.
constexpr std::size_t kLeastCpuBytes = std::size_t{3} << 20U;
constexpr std::size_t kLeastGpuBytes = std::size_t{96} << 20U;
constexpr std::size_t kMaxCopyBytes = std::size_t{256} << 20U;

/// The best of three runs, in seconds.
template <class Run>
double best_time(Stream& stream, Run run) {
  double seconds = 1e300;
  for (int repeat = 0; repeat < 3; ++repeat) {
    const Event before = stream.record();
    before.synchronize();  // On the CPU, LibTorch computes outside the stream.
    run();
    const Event after = stream.record();
    after.synchronize();
    seconds = std::min(seconds, after.seconds_since(before));
  }
  return seconds;
}

/// Doubles the size until a product takes long enough, or fills the memory.
double peak_operations(Device& device, Model& model, std::span<float> memory) {
  Stream& stream = device.compute();
  constexpr int kGpuRepeats = 8;  // So that the wait for the first launch does not count for much.
  const int repeats = stream.native_handle() != nullptr ? kGpuRepeats : 1;
  const bool is_own = model.multiply(memory.data(), 1);
  if (!is_own) device::backend_of(device)->prepare_products();
  const std::size_t element_bytes = is_own && model.execution().bf16 ? 2 : sizeof(float);
  double peak = 0;
  for (std::size_t n = 128; 3 * n * n * element_bytes <= memory.size_bytes(); n *= 2) {
    const double seconds = best_time(stream, [&] {
      for (int repeat = 0; repeat < repeats; ++repeat) {
        if (!model.multiply(memory.data(), n))
          device::launch(stream,
                         device::Gemm{memory.data(), &memory[n * n], &memory[2 * n * n], false, false, n, n, n});
      }
    });
    peak = std::max(peak, 2.0 * repeats * static_cast<double>(n * n * n) / seconds);
    if (seconds >= kLongEnough) break;
  }
  return peak;
}

Roof measure_in(Device& device, Model& model, std::span<float> memory) {
  Stream& stream = device.compute();
  device::launch(stream, kernels::Fill{memory.data(), 1.0F, memory.size()});
  const std::size_t half = memory.size() / 2;
  const double copying = best_time(stream, [&] { stream.copy(memory.data(), &memory[half], half * sizeof(float)); });
  return {peak_operations(device, model, memory), 2.0 * static_cast<double>(half * sizeof(float)) / copying};
}

}  // namespace

Roof measure_roof(Device& device, Model& model, std::span<float> spare) {
  Stream& stream = device.compute();
  const std::size_t least = device.is_cuda() ? kLeastGpuBytes : kLeastCpuBytes;
  spare = spare.first(std::min(spare.size(), kMaxCopyBytes / sizeof(float)));
  Buffer own;
  Roof roof;
  try {
    if (spare.size_bytes() < least) own = device.allocate(least);
    roof = measure_in(device, model, own.bytes() == 0 ? spare : std::span(own.data<float>(), least / sizeof(float)));
  } catch (const std::exception&) {
    roof = {};  // A model that fills the device must not cost its run the report.
  }
  if (own.bytes() == 0) device::launch(stream, kernels::Fill{spare.data(), 0.0F, spare.size()});
  stream.synchronize();
  return roof;
}

}  // namespace ringside::report
