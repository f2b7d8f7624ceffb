#pragma once

#include <map>

#include "platform/topology/machine/gpu_monitor.hpp"
#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

struct GpuHealth {
  topology::GpuReading reading{};
  topology::MemoryErrors memory{};

  [[nodiscard]] bool has_processes() const { return reading.pids && !reading.pids->empty(); }
  [[nodiscard]] bool is_at_work() const {
    return has_processes() && reading.throttle_reasons &&
           (*reading.throttle_reasons & topology::kThrottledByIdling) == 0;
  }
};

/// For each of the machine's GPUs that this host's NVML shows, by its index.
std::map<int, GpuHealth> read_gpu_health(const topology::Machine& machine);

/// Looks for uncorrected memory errors and throttled clocks.
Findings check_gpu_health(const std::string& label, const GpuHealth& health);

}  // namespace ringside::doctor
