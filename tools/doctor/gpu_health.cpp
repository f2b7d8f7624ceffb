#include "tools/doctor/gpu_health.hpp"

#include <fmt/format.h>

#include "platform/base/text.hpp"

namespace ringside::doctor {

std::map<int, GpuHealth> read_gpu_health(const topology::Machine& machine) {
  std::map<int, GpuHealth> all;
  std::vector<topology::GpuMonitor> monitors;  // Held, so that NVML starts only once.
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const auto& address = machine.gpus[index].at.pci;
    auto monitor = address ? topology::GpuMonitor::open(*address) : std::nullopt;
    if (!monitor) continue;
    all[index] = {monitor->read(), monitor->memory_errors()};
    monitors.push_back(std::move(*monitor));
  }
  return all;
}

Findings check_gpu_health(const std::string& label, const GpuHealth& health) {
  constexpr const char* kReset = "reset it with 'nvidia-smi --gpu-reset'; if that happens again, replace it";
  Findings findings;
  if (health.memory.uncorrected != 0) {
    findings.push_back({Severity::kError,
                        fmt::format("GPU {} has had {} since the driver was loaded", label,
                                    base::counted(health.memory.uncorrected, "uncorrected ECC error")),
                        kReset});
  }
  if (health.memory.remap_failed) {
    findings.push_back({Severity::kError,
                        fmt::format("GPU {} has failed to remap a row of memory that has ECC errors", label),
                        "replace it"});
  } else if (health.memory.remap_pending) {
    warn(findings, fmt::format("GPU {} waits for a reset to remap a row of memory that has ECC errors", label), kReset);
  }
  const topology::GpuReading& now = health.reading;
  const std::uint64_t reasons = now.throttle_reasons.value_or(0);
  const std::vector<std::string> names = topology::throttle_names(reasons);
  if (names.empty()) return findings;
  std::string message = fmt::format("the clock of GPU {} is throttled ({})", label, fmt::join(names, ", "));
  if (now.sm_clock_mhz && now.max_sm_clock_mhz)
    message += fmt::format(": {} MHz of {}", *now.sm_clock_mhz, *now.max_sm_clock_mhz);
  if (topology::throttle_names(reasons & ~topology::kThrottledByPowerCap).empty()) {
    note(findings, message,
         "that is usual under a heavy load; 'nvidia-smi -q -d POWER' shows whether the limit was lowered");
  } else {
    warn(findings, message, "check its cooling, its power cables and the host's power supplies");
  }
  return findings;
}

}  // namespace ringside::doctor
