#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include <ringside/report.hpp>

#include "platform/base/clock.hpp"
#include "platform/topology/machine/gpu_monitor.hpp"

namespace ringside::report {

/// Reads a GPU's clock and load while its rank trains. It has a thread of its own, since NVML can take milliseconds.
class GpuMeter {
 public:
  explicit GpuMeter(topology::GpuMonitor monitor);

  void set_training(bool training);
  [[nodiscard]] GpuUsage usage() const;

 private:
  void watch(const std::stop_token& stop);

  topology::GpuMonitor monitor_;
  mutable std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::optional<base::Clock::time_point> training_since_;
  /// The sums of the readings, and how many there are of each.
  double busy_ = 0;
  int busy_readings_ = 0;
  double clock_ = 0;
  int clock_readings_ = 0;
  std::uint64_t throttle_reasons_ = 0;
  std::jthread thread_;
};

}  // namespace ringside::report
