#pragma once

#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// What an NCCL or RCCL topology file says. Clouds ship these as overlays on what NCCL detects, so a file may be right
/// and yet describe only part of a machine.
struct NcclTopology {
  struct Fault {
    int line;
    std::string cause;
  };
  /// A PCI device that is not a switch.
  struct Device {
    int line;
    PciAddress pci;
    std::optional<int> numa_node;
  };

  Machine machine{};
  std::vector<Device> devices{};
  /// Where the file contradicts itself.
  std::vector<Fault> faults{};
  /// The line of a device that has no class, if there is one.
  std::optional<int> classless_line{};

  /// Refuses a file that has faults, or whose GPUs cannot be told from its other devices.
  [[nodiscard]] Machine whole_machine(const base::Source& source) const;
};

NcclTopology read_nccl_topology(const base::Xml& xml);

/// A file for NCCL_TOPO_FILE, with each device under its NUMA node and its switches. NCCL detects the rest.
std::string nccl_topology_xml(const Machine& machine);

}  // namespace ringside::topology
