#pragma once

// What the stand-ins for NVIDIA's libraries share: the pretend GPUs, and the faults that a test asks for.
// README.md lists the settings.

#include <optional>
#include <string>
#include <vector>

namespace standin {

constexpr int kBreachStatus = 70;

/// Ends the process, because the caller broke a vendor's documented contract or one of Ringside's own rules.
[[noreturn]] void breach(const std::string& what);
inline void require(bool holds, const char* what) {
  if (!holds) breach(what);
}

std::string setting(const char* name, const std::string& otherwise = "");

struct Gpu {
  unsigned bus;
  std::string name;
  std::string uuid;

  /// As in tests/rigs/numa-guest.
  [[nodiscard]] int numa_node() const { return bus < 0x80 ? 0 : 1; }
  /// Whether STANDIN_LOST says that it has fallen off the bus. NVML still counts such a GPU, and CUDA does not.
  [[nodiscard]] bool lost() const;
  /// In upper case, with a domain of this many digits.
  [[nodiscard]] std::string bus_id(int domain_digits) const;
};

/// As NVML lists them.
std::vector<Gpu> gpus_in_pci_order();
/// As CUDA does, after CUDA_DEVICE_ORDER and CUDA_VISIBLE_DEVICES.
const std::vector<Gpu>& gpus_by_ordinal();

/// Counts a call, and returns what STANDIN_FAULTS says should happen to it: an error code, "hang" or "sync".
std::optional<std::string> fault(const std::string& call);
/// Counts a call, hangs or waits for every stream if a fault says so, and returns the code to fail with, or 0.
int injected_status(const std::string& call);
[[noreturn]] void hang();

}  // namespace standin

/// Starts the body of a stand-in function, whose return type is `Status`.
#define STANDIN_CALL(Status) \
  if (const int injected = standin::injected_status(__func__)) return static_cast<Status>(injected)
