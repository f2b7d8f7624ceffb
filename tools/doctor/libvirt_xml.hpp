#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "platform/base/xml.hpp"
#include "platform/topology/machine/machine.hpp"

namespace ringside::doctor {

/// What a libvirt domain says about placement. Sets of NUMA nodes are held as sets of CPUs are.
struct Guest {
  struct Cell {
    topology::CpuSet vcpus{};
    /// The host's nodes that its memory comes from; empty if it is not bound.
    topology::CpuSet host_nodes{};
    bool interleaved = false;
    std::uint64_t memory_kibibytes = 0;
  };
  struct Device {
    topology::PciAddress on_host{};
    /// Empty for a device that is not under an expander bus with a node.
    std::optional<int> cell{};
  };

  /// For each vCPU, the host's CPUs that it may run on; empty if it is not pinned.
  std::vector<topology::CpuSet> pins{};
  /// The same for QEMU's own threads and the I/O threads, all together.
  topology::CpuSet helper_pins{};
  /// By id. A guest that declares none has one.
  std::map<int, Cell> cells{};
  /// 0 if the guest's topology is not given.
  int vcpus_per_socket = 0;
  int threads_per_core = 1;
  std::uint64_t memory_kibibytes = 0;
  /// The devices that are passed through.
  std::vector<Device> devices{};
};

Guest read_guest(const base::Xml& xml);

/// The host's address of a passed-through PCI device, if this child of <devices> is one.
std::optional<topology::PciAddress> passed_through(const base::Xml& xml, base::XmlNode device);

bool is_pci_controller(base::XmlNode device);

/// The expander bus that a child of <devices> hangs from or is, if any.
base::XmlNode expander_of(const base::Xml& xml, base::XmlNode device);

}  // namespace ringside::doctor
