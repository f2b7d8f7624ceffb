#pragma once

#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// What the driver says about one GPU that answers.
struct NvmlGpu {
  PciAddress pci{};
  int index = 0;
  std::string name{};
  std::string uuid{};
  std::vector<std::string> instance_uuids{};
  /// The NUMA nodes that the driver calls nearest, listed as CPUs are.
  CpuSet nodes{};
  /// The far end of each active NVLink; empty for an NVSwitch.
  std::vector<std::optional<PciAddress>> links{};
};

/// A GPU that the driver counts but cannot reach, such as one that has fallen off the bus.
struct LostGpu {
  /// As nvidia-smi numbers it.
  int index = 0;
  /// Its number among the GPUs that this process was given.
  int ordinal = 0;
  std::string error{};
};

/// What NVIDIA's driver says about this host.
struct NvmlAnswer {
  enum class Driver { kAbsent, kBroken, kWorking };

  Driver driver = Driver::kAbsent;
  /// Why the driver is broken.
  std::string error{};
  /// Those that this process may use, whatever CUDA_VISIBLE_DEVICES says.
  std::vector<NvmlGpu> gpus{};
  /// A driver that has lost every GPU counts as broken.
  std::vector<LostGpu> lost{};
};

/// "GPU 1 is lost (the call and its error)", for each lost GPU.
std::string describe_lost(const NvmlAnswer& answer);

/// Asks NVML, if the host has it. Does not start CUDA. Asking for NVLinks takes many slow calls, and is done only on a
/// host with at least this many GPUs.
NvmlAnswer ask_nvml(int gpus_for_links);

/// Adds the GPUs, links and localities that only the driver knows of, and marks the GPUs that it withholds.
void merge_nvml(Machine& machine, const NvmlAnswer& answer);

}  // namespace ringside::topology
