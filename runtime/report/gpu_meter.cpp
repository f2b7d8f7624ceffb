#include "runtime/report/gpu_meter.hpp"

#include <pthread.h>

#include <algorithm>

namespace ringside::report {

GpuMeter::GpuMeter(topology::GpuMonitor monitor)
    : monitor_(std::move(monitor)), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void GpuMeter::set_training(bool training) {
  const std::lock_guard lock(mutex_);
  training_since_ = training ? std::optional(base::Clock::now()) : std::nullopt;
}

void GpuMeter::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval{500};
  constexpr std::chrono::seconds kLoadWindow{1};  // NVML's figure for the load is of the recent past.
  pthread_setname_np(pthread_self(), "gpu meter");
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const auto since = training_since_;
    if (!since) continue;
    lock.unlock();
    const topology::GpuReading reading = monitor_.read();
    lock.lock();
    if (training_since_ != since) continue;
    throttle_reasons_ |= reading.throttle_reasons.value_or(0);
    clock_ += reading.sm_clock_mhz.value_or(0);
    clock_readings_ += reading.sm_clock_mhz ? 1 : 0;
    if (!reading.busy_fraction || base::Clock::now() - *since < kLoadWindow) continue;
    busy_ += *reading.busy_fraction;
    ++busy_readings_;
  }
}

GpuUsage GpuMeter::usage() const {
  const topology::GpuReading now = monitor_.read();
  const std::lock_guard lock(mutex_);
  GpuUsage usage{.max_clock = now.max_sm_clock_mhz, .throttle_reasons = topology::throttle_names(throttle_reasons_)};
  if (busy_readings_ != 0) usage.busy_fraction = busy_ / busy_readings_;
  if (clock_readings_ != 0) usage.clock = clock_ / clock_readings_;
  // In a container NVML gives the host's pids, so this process is only known to be one of them.
  if (now.pids) usage.other_processes = std::max(0, static_cast<int>(now.pids->size()) - 1);
  return usage;
}

}  // namespace ringside::report
