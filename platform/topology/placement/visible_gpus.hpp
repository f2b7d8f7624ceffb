#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// The GPUs that a process would see.
struct VisibleGpus {
  /// Indices into `Machine::gpus`, in the order of the process's device ordinals.
  std::vector<int> gpus{};
  /// True when the list names a device that could not be identified, so that no GPU's locality can be trusted.
  bool unresolved = false;
  /// True when there would be more but for a lost GPU. A list ends at the first lost one that it names.
  bool cut_short = false;
  /// The list, with a UUID for each number.
  std::string by_uuid{};
  std::vector<std::string> warnings{};
};

/// Applies CUDA_VISIBLE_DEVICES (`list`; empty if unset) as CUDA does. `pci_order` says that CUDA_DEVICE_ORDER is
/// PCI_BUS_ID. On a host with GPUs from several vendors, NVIDIA's are taken. `lost` has the numbers, in ascending
/// order, of GPUs that no longer answer: the others keep theirs.
VisibleGpus visible_gpus(const Machine& machine, const std::optional<std::string>& list, bool pci_order,
                         const std::vector<int>& lost = {});

}  // namespace ringside::topology
