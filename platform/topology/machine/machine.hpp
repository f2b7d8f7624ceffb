#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/cpu_set.hpp"
#include "platform/topology/machine/pci_address.hpp"

namespace ringside::topology {

// Bandwidths are in GB/s, each way.

struct NumaNode {
  /// The operating system's number.
  int id = 0;
  /// Empty for a node that has only memory.
  CpuSet cpus{};
  /// False for a node without memory, one that holds a GPU's memory, and one that the cpuset excludes.
  bool usable_memory = true;
  /// Relative latency to other nodes, by id, where the firmware gives it.
  std::map<int, int> distances{};
  /// 0 if unknown.
  std::uint64_t memory_bytes = 0;

  bool operator==(const NumaNode&) const = default;
};

/// Where a GPU or a network card is attached.
struct Attachment {
  std::optional<PciAddress> pci{};
  /// Either may be known without the other.
  std::optional<int> numa_node{};
  CpuSet cpus{};
  /// Names of the host bridge and of the PCIe switches below it, from the top down.
  std::vector<std::string> path{};
  /// Its PCIe link as it has trained, and the most that both ends support.
  std::optional<double> link_bandwidth{};
  std::optional<double> link_capacity{};
  /// Below 1 if the link has lost lanes, and not just the speed that an idle device sheds.
  double lane_share = 1;
  /// The most that the device would support in a better slot, and the share of its lanes that this slot has.
  std::optional<double> card_capacity{};
  double slot_lane_share = 1;

  [[nodiscard]] bool located() const { return numa_node || !cpus.empty(); }
  bool operator==(const Attachment&) const = default;
};

enum class Vendor { kNvidia, kAmd, kIntel, kUnknown };

struct Gpu {
  Attachment at{};
  Vendor vendor = Vendor::kNvidia;
  std::string name{};
  std::string uuid{};
  /// The UUIDs of the MIG instances that it is cut into.
  std::vector<std::string> instance_uuids{};
  /// False when the driver keeps it from this process, as in a container that was given other GPUs.
  bool accessible = true;
  /// The rate of copies from each NUMA node, by id, where a probe has measured it.
  std::map<int, double> measured_bandwidth{};
  /// As in 90 for sm_90; 0 if unknown.
  int generation = 0;
  /// NVML's number for it on the live host, which no description keeps.
  int driver_index = -1;

  bool operator==(const Gpu&) const = default;
};

struct Nic {
  Attachment at{};
  /// The RDMA device's name ("mlx5_0") if it has one, or else the interface's; empty if unknown.
  std::string name{};
  bool rdma = false;
  bool up = true;
  /// The rate of its network link.
  std::optional<double> bandwidth{};
  /// An RDMA card's board and link layer, as in "MT_0000000838 InfiniBand"; empty if unknown.
  std::string model{};

  bool operator==(const Nic&) const = default;
};

/// A bundle of NVLinks, or of AMD's xGMI links.
struct GpuLink {
  /// Indices into `Machine::gpus`, the lower first. Without `to`, the links lead to the NVSwitches, which join every
  /// GPU that has such links.
  int from = 0;
  std::optional<int> to{};
  int count = 1;

  bool operator==(const GpuLink&) const = default;
};

/// One host, as plain values.
struct Machine {
  /// The CPUs that a job may use.
  CpuSet allowed_cpus{};
  /// Each core's hardware threads, with cores that share a cache side by side.
  std::vector<CpuSet> cores{};
  /// The CPUs of each last-level cache, and of each socket, where they are known.
  std::vector<CpuSet> caches{};
  std::vector<CpuSet> sockets{};
  /// By ascending id.
  std::vector<NumaNode> nodes{};
  /// In PCI order, or in their file's order if they have no addresses.
  std::vector<Gpu> gpus{};
  std::vector<Nic> nics{};
  std::vector<GpuLink> gpu_links{};
  /// "GenuineIntel", "AuthenticAMD" or "POWER", and an x86 model number, from which the socket link's speed is guessed.
  std::string cpu_vendor{};
  int cpu_model = 0;

  [[nodiscard]] CpuSet all_cpus() const;
  /// Null if the id is unknown, or no node has it.
  [[nodiscard]] const NumaNode* node(std::optional<int> id) const;
  /// The CPUs that a device names as near, and those of its node.
  [[nodiscard]] CpuSet cpus_beside(const Attachment& at) const;
  /// The ids of the nodes that have any of these CPUs.
  [[nodiscard]] std::vector<int> nodes_of(const CpuSet& cpus) const;
  /// The distance between two nodes, on the firmware's scale where 10 is local.
  [[nodiscard]] int distance(int from, int to) const;
  /// How many cores `cpus` touches.
  [[nodiscard]] int count_cores(const CpuSet& cpus) const;
  [[nodiscard]] std::optional<int> find_gpu(const PciAddress& address) const;
  /// A GPU's PCI address, or its index if it has none.
  [[nodiscard]] std::string gpu_label(int index) const;

  /// Sets a device's locality from the CPUs that are said to be near it. A device that is "near" every one of
  /// several nodes has an unknown locality.
  void locate(Attachment& at, const CpuSet& near) const;
  /// Records links that one end has reported. Both ends may report the same ones.
  void link_gpus(int from, std::optional<int> to, int count);
  /// Puts devices in PCI order, and renumbers the links to match.
  void sort_devices();
  /// For descriptions that list no cores. If a group is two equal runs of CPUs ("0-23,48-71"),
  /// the runs are taken for the two threads of its cores.
  void infer_cores(const std::vector<CpuSet>& groups);

  bool operator==(const Machine&) const = default;
};

/// The vendor, if a PCI device with these codes is a GPU. Display chips of service processors, and NVSwitches, are not.
std::optional<Vendor> gpu_vendor(unsigned pci_vendor, unsigned pci_class);

/// The bandwidth of a link with this transfer rate, in GT/s, and this many lanes. Empty if either is unknown.
std::optional<double> pcie_bandwidth(double transfer_rate, int lanes);

}  // namespace ringside::topology
