#include "tools/bench/copy_bench.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <ringside/error.hpp>
#include <ringside/loader.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "platform/base/clock.hpp"
#include "platform/base/random.hpp"
#include "platform/device/backend.hpp"
#include "platform/device/local_memory.hpp"

namespace ringside::bench {
namespace {

constexpr int kRounds = 3;

/// Checks device memory against host memory.
void verify(Device& device, const void* on_device, const std::byte* expected, std::size_t bytes) {
  const Buffer back = device.allocate_pinned(bytes).buffer;
  device.compute().copy(back.data(), on_device, bytes);
  device.compute().synchronize();
  if (std::memcmp(back.data(), expected, bytes) != 0) throw Error("a copy to the device arrived wrong");
}

double copy_rate(Device& device, const Buffer& source, int copies) {
  for (std::size_t at = 0; at < source.bytes(); ++at) source.data()[at] = static_cast<std::byte>(base::mix(0, at / 64));
  const Buffer target = device.allocate(source.bytes());
  const auto copy = [&](int times) {
    const base::Clock::time_point start = base::Clock::now();
    for (int time = 0; time < times; ++time) device.compute().copy(target.data(), source.data(), source.bytes());
    device.compute().synchronize();
    return base::Seconds(base::Clock::now() - start).count();
  };
  copy(1);
  const double seconds = copy(copies);
  verify(device, target.data(), source.data(), source.bytes());
  return static_cast<double>(source.bytes()) * copies / seconds;
}

/// Large samples of which only the first and last bytes are written, with the sample's number.
class Stamped final : public Dataset {
 public:
  explicit Stamped(std::size_t bytes) : bytes_(bytes) {}

  [[nodiscard]] std::size_t size() const override { return 251; }
  [[nodiscard]] SampleSpec spec() const override { return {.input = {DataType::kUint8, {bytes_}}}; }
  void read(std::size_t index, const Sample& sample) const override {
    sample.input.front() = sample.input.back() = static_cast<std::byte>(index);
  }

 private:
  std::size_t bytes_;
};

/// A loader of stamped batches, and a compute stream that spends a chosen time on each.
class Staging {
 public:
  Staging(Device& device, std::size_t bytes)
      : device_(device),
        bytes_(bytes),
        matrices_(device.allocate(2 * kSide * kSide * sizeof(float))),
        loader_(device, std::make_shared<Stamped>(bytes),
                {.global_batch = 1, .shuffle = false, .workers = 1, .depth = kDepth}) {
    device::launch(device.compute(), kernels::Fill{matrices_.data<float>(), 1.0F, kSide * kSide});
  }

  /// Bytes per second, with no compute.
  double rate(int copies) {
    const std::vector<detail::BatchInfo> log = deliver(copies, 0);
    return static_cast<double>(bytes_) * copies / log.back().copied.seconds_since(log.front().copy_started);
  }

  /// With compute that takes twice as long as a copy.
  double hidden_share(int copies, double copy_seconds) {
    multiply(1);
    const Event start = device_.compute().record();
    multiply(4);
    const Event end = device_.compute().record();
    end.synchronize();
    double copying = 0;
    double waiting = 0;
    for (const auto& batch :
         deliver(copies, static_cast<int>(std::ceil(8 * copy_seconds / end.seconds_since(start))))) {
      copying += batch.copied.seconds_since(batch.copy_started);
      waiting += batch.delivered.seconds_since(batch.asked);
    }
    return std::max(0.0, 1 - waiting / copying);
  }

 private:
  static constexpr int kDepth = 4;
  static constexpr std::size_t kSide = 1024;

  void multiply(int times) {
    device::backend_of(device_)->prepare_products();
    auto* a = matrices_.data<float>();
    for (int time = 0; time < times; ++time) {
      device::launch(device_.compute(), device::Gemm{a + kSide * kSide, a, a, false, false, kSide, kSide, kSide});
    }
  }

  std::vector<detail::BatchInfo> deliver(int batches, int products) {
    std::vector<detail::BatchInfo> log;
    const Batch* batch = nullptr;
    // The batches that were staged in advance say nothing about a steady state.
    for (int number = -kDepth; number < batches; ++number) {
      batch = &loader_.next();
      multiply(products);
      if (number >= 0) log.push_back(*batch->info);
    }
    std::vector<std::byte> expected(bytes_);
    Stamped(bytes_).read((loader_.position() - 1) % loader_.batches_per_epoch(), {expected, {}});
    verify(device_, batch->inputs, expected.data(), bytes_);
    return log;
  }

  Device& device_;
  std::size_t bytes_;
  Buffer matrices_;
  Loader loader_;
};

}  // namespace

CopyRates measure_copies(const Device& device, std::optional<int> numa_node, const CopyBenchOptions& options) {
  Device on_node = detail::Handles::device(device::backend_of(device), numa_node);
  const PinnedBuffer pageable = device::map_on_node(options.bytes, numa_node);
  const PinnedBuffer pinned = on_node.allocate_pinned(options.bytes);
  Staging staging(on_node, options.bytes);
  CopyRates rates{.numa_node = numa_node, .memory = pinned.status};
  for (int round = 0; round < kRounds; ++round) {
    rates.pageable = std::max(rates.pageable, copy_rate(on_node, pageable.buffer, options.copies));
    rates.pinned = std::max(rates.pinned, copy_rate(on_node, pinned.buffer, options.copies));
    rates.staged = std::max(rates.staged, staging.rate(options.copies));
  }
  rates.hidden = staging.hidden_share(options.copies, static_cast<double>(options.bytes) / rates.pinned);
  return rates;
}

std::map<int, double> pinned_rates(const Device& device, const std::vector<int>& numa_nodes,
                                   const CopyBenchOptions& options) {
  std::map<int, double> rates;
  for (int round = 0; round < kRounds; ++round) {
    for (const int node : numa_nodes) {
      Device on_node = detail::Handles::device(device::backend_of(device), node);
      const PinnedBuffer pinned = on_node.allocate_pinned(options.bytes);
      if (numa_nodes.size() > 1 && !pinned.status.warnings.empty()) throw Error(pinned.status.warnings.front());
      rates[node] = std::max(rates[node], copy_rate(on_node, pinned.buffer, options.copies));
    }
  }
  return rates;
}

}  // namespace ringside::bench
