#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/pci_address.hpp"

namespace ringside::topology {

/// What a GPU is doing at one moment. A field is empty if the driver does not give it.
struct GpuReading {
  std::optional<int> sm_clock_mhz{};
  std::optional<int> max_sm_clock_mhz{};
  /// NVML's bit mask of the reasons for which the clock is below its maximum.
  std::optional<std::uint64_t> throttle_reasons{};
  /// The processes that compute on it. Their pids are the host's, which may differ from those in a container.
  std::optional<std::vector<int>> pids{};
  /// Of the last second or less, the share in which a kernel was running.
  std::optional<double> busy_fraction{};
};

/// The faults of a GPU's memory. A GPU without ECC, or a driver that does not say, shows none.
struct MemoryErrors {
  /// Since the driver was loaded. Older ones have been mended by setting their rows aside.
  std::uint64_t uncorrected = 0;
  /// A faulty row waits for a reset to be set aside; or there was no spare row for one.
  bool remap_pending = false;
  bool remap_failed = false;
};

/// The bit of `GpuReading::throttle_reasons` for a GPU that has nothing to run.
constexpr std::uint64_t kThrottledByIdling = 0x1;
/// The bit of `GpuReading::throttle_reasons` for the power cap, which a healthy GPU reaches under a heavy load.
constexpr std::uint64_t kThrottledByPowerCap = 0x4;

/// Those of "power cap", "thermal", "power brake" and "hardware slowdown" that the mask holds. Idling and clocks that
/// were set on purpose are left out.
std::vector<std::string> throttle_names(std::uint64_t reasons);

/// Watches one GPU through NVML, which it keeps started. It does not start CUDA, and any thread may use it.
class GpuMonitor {
 public:
  /// Empty if there is no NVML, or it does not show this GPU.
  static std::optional<GpuMonitor> open(const PciAddress& address);

  GpuMonitor(GpuMonitor&&) noexcept;
  GpuMonitor& operator=(GpuMonitor&&) noexcept;
  ~GpuMonitor();

  /// Makes five calls to the driver. Never throws: a GPU that has been lost gives an empty reading.
  [[nodiscard]] GpuReading read() const;
  [[nodiscard]] MemoryErrors memory_errors() const;

 private:
  struct Session;
  explicit GpuMonitor(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session_;
};

}  // namespace ringside::topology
