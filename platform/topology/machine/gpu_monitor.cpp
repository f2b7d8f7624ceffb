#include "platform/topology/machine/gpu_monitor.hpp"

#include <utility>

#include "platform/topology/machine/nvml_library.hpp"

namespace ringside::topology {

struct GpuMonitor::Session {
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    if (started) library.succeeds("nvmlShutdown");
  }

  [[nodiscard]] std::optional<int> sm_clock(const char* function) const {
    constexpr unsigned kSmClock = 1;
    unsigned megahertz = 0;
    if (!library.succeeds(function, gpu, kSmClock, &megahertz)) return std::nullopt;
    return static_cast<int>(megahertz);
  }

  [[nodiscard]] std::optional<std::uint64_t> throttle_reasons() const {
    // Driver 535 renamed the call.
    constexpr const char* kCall = "nvmlDeviceGetCurrentClocksEventReasons";
    unsigned long long reasons = 0;
    if (!library.succeeds(library.has(kCall) ? kCall : "nvmlDeviceGetCurrentClocksThrottleReasons", gpu, &reasons))
      return std::nullopt;
    return reasons;
  }

  [[nodiscard]] std::optional<std::vector<int>> pids() const {
    // The call's first version, whose record has the same size in every driver.
    constexpr const char* kCall = "nvmlDeviceGetComputeRunningProcesses";
    struct Process {
      unsigned pid;
      unsigned long long bytes;
    };
    if (!library.has(kCall)) return std::nullopt;
    std::vector<Process> processes;
    unsigned count = 0;
    nvml::Status status = nvml::kInsufficientSize;
    for (int tries = 0; tries < 3 && status == nvml::kInsufficientSize; ++tries) {
      count += 16;  // More may have started since they were counted.
      processes.resize(count);
      status = library.attempt(kCall, gpu, &count, processes.data());
    }
    if (status != nvml::kSuccess) return std::nullopt;
    processes.resize(count);
    std::vector<int> found;
    found.reserve(count);
    for (const Process& process : processes) found.push_back(static_cast<int>(process.pid));
    return found;
  }

  [[nodiscard]] std::optional<double> busy_fraction() const {
    struct {
      unsigned kernels = 0;
      unsigned memory = 0;
    } percent;
    if (!library.succeeds("nvmlDeviceGetUtilizationRates", gpu, &percent)) return std::nullopt;
    return percent.kernels / 100.0;
  }

  nvml::Nvml library;
  bool started = library.succeeds("nvmlInit_v2");
  nvml::Handle gpu = nullptr;
};

std::vector<std::string> throttle_names(std::uint64_t reasons) {
  constexpr std::uint64_t kHardwareSlowdown = 0x8;
  constexpr std::uint64_t kSoftwareThermal = 0x20;
  constexpr std::uint64_t kHardwareThermal = 0x40;
  constexpr std::uint64_t kPowerBrake = 0x80;
  std::vector<std::string> names;
  if ((reasons & kThrottledByPowerCap) != 0) names.emplace_back("power cap");
  if ((reasons & (kSoftwareThermal | kHardwareThermal)) != 0) names.emplace_back("thermal");
  if ((reasons & kPowerBrake) != 0) names.emplace_back("power brake");
  // The general bit comes with either of the hardware's two particular ones, and then adds nothing.
  if ((reasons & (kHardwareSlowdown | kHardwareThermal | kPowerBrake)) == kHardwareSlowdown)
    names.emplace_back("hardware slowdown");
  return names;
}

std::optional<GpuMonitor> GpuMonitor::open(const PciAddress& address) {
  auto session = std::make_unique<Session>();
  if (!session->started ||
      !session->library.succeeds("nvmlDeviceGetHandleByPciBusId_v2", address.to_string().c_str(), &session->gpu))
    return std::nullopt;
  return GpuMonitor(std::move(session));
}

GpuMonitor::GpuMonitor(std::unique_ptr<Session> session) : session_(std::move(session)) {}
GpuMonitor::GpuMonitor(GpuMonitor&&) noexcept = default;
GpuMonitor& GpuMonitor::operator=(GpuMonitor&&) noexcept = default;
GpuMonitor::~GpuMonitor() = default;

GpuReading GpuMonitor::read() const {
  return {.sm_clock_mhz = session_->sm_clock("nvmlDeviceGetClockInfo"),
          .max_sm_clock_mhz = session_->sm_clock("nvmlDeviceGetMaxClockInfo"),
          .throttle_reasons = session_->throttle_reasons(),
          .pids = session_->pids(),
          .busy_fraction = session_->busy_fraction()};
}

MemoryErrors GpuMonitor::memory_errors() const {
  constexpr unsigned kUncorrected = 1;
  constexpr unsigned kSinceLoading = 0;
  MemoryErrors errors;
  unsigned long long count = 0;
  if (session_->library.succeeds("nvmlDeviceGetTotalEccErrors", session_->gpu, kUncorrected, kSinceLoading, &count))
    errors.uncorrected = count;
  unsigned corrected_rows = 0, uncorrected_rows = 0, pending = 0, failed = 0;
  if (session_->library.succeeds("nvmlDeviceGetRemappedRows", session_->gpu, &corrected_rows, &uncorrected_rows,
                                 &pending, &failed)) {
    errors.remap_pending = pending != 0;
    errors.remap_failed = failed != 0;
  }
  return errors;
}

}  // namespace ringside::topology
