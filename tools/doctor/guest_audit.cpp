#include "tools/doctor/guest_audit.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ringside::doctor {
namespace {

class GuestAudit {
 public:
  GuestAudit(const Guest& guest, const topology::Machine& host)
      : guest_(guest),
        host_(host),
        host_cpus_(host.all_cpus()),
        host_has_nodes_(host.nodes_of(host_cpus_).size() > 1) {}

  Findings run() {
    check_pins();
    check_helpers();
    check_memory();
    for (const auto& [id, cell] : guest_.cells) check_cell(id, cell);
    bool any_gpu = false;
    for (const Guest::Device& device : guest_.devices) {
      const auto gpu = host_.find_gpu(device.on_host);
      any_gpu = any_gpu || gpu;
      if (gpu) check_device("GPU", host_.gpus[*gpu].at, device);
      for (const topology::Nic& nic : host_.nics) {
        if (nic.at.pci == device.on_host) check_device("network card", nic.at, device);
      }
    }
    if (!any_gpu) {
      findings_.push_back(
          {guest_.devices.empty() ? Severity::kInfo : Severity::kWarning,
           fmt::format("none of the {} passed-through devices is a GPU of this host, so no GPU was checked",
                       guest_.devices.size()),
           !host_.gpus.empty() && !host_.gpus.front().at.pci
               ? "describe the host with 'ringside topo --json': this description has no PCI addresses"
               : "run this on the guest's hypervisor, or give that host's description with --machine"});
    }
    return findings_;
  }

 private:
  void add(const std::string& message, const std::string& fix, Severity severity = Severity::kWarning) {
    findings_.push_back({severity, message, fix + "; --align prints a domain with that done"});
  }

  /// Where a cell's vCPUs may run.
  [[nodiscard]] topology::CpuSet cpus_of(const Guest::Cell& cell) const {
    topology::CpuSet cpus;
    for (const int vcpu : cell.vcpus) cpus |= guest_.pins[vcpu].empty() ? host_cpus_ : guest_.pins[vcpu];
    return cpus;
  }

  void check_pins() {
    std::map<std::string, topology::CpuSet> sets;
    topology::CpuSet unpinned;
    topology::CpuSet used;
    for (int vcpu = 0; vcpu < std::ssize(guest_.pins); ++vcpu) {
      const topology::CpuSet& cpus = guest_.pins[vcpu];
      if (cpus.empty()) unpinned.insert(vcpu);
      if (sets.emplace(cpus.to_string(), cpus).second) used |= cpus;
    }
    if (!unpinned.empty())
      add(fmt::format("vCPUs {} are not pinned, so they can drift away from their GPU and memory",
                      unpinned.to_string()),
          "add a <vcpupin> for each");
    if (!host_cpus_.includes(used)) {
      add(fmt::format("vCPUs are pinned to CPUs {}, which the host does not have", (used - host_cpus_).to_string()),
          "pin them to CPUs of this host", Severity::kError);
    }
    sets.erase("");
    sets.emplace(used.to_string(), used);
    for (const auto& [name, cpus] : sets) {
      const topology::CpuSet& within = cpus;
      const auto confined = std::ranges::count_if(
          guest_.pins, [&](const topology::CpuSet& pin) { return !pin.empty() && within.includes(pin); });
      if (confined <= std::ssize(cpus)) continue;
      return add(fmt::format("vCPUs are overcommitted: {} of them share the host's CPUs {}", confined, name),
                 "give each vCPU a CPU of its own");
    }
    if (!unpinned.empty() && guest_.pins.size() > host_cpus_.size()) {
      add(fmt::format("vCPUs are overcommitted: the guest has {} and the host has {} CPUs", guest_.pins.size(),
                      host_cpus_.size()),
          "give the guest fewer");
    }
  }

  void check_helpers() {
    topology::CpuSet used;
    for (const auto& [id, cell] : guest_.cells) used |= cpus_of(cell);
    topology::CpuSet far = guest_.helper_pins;
    for (const topology::NumaNode& node : host_.nodes) far = node.cpus.intersects(used) ? far - node.cpus : far;
    if (!far.empty() && host_has_nodes_) {
      add(fmt::format("emulator or I/O threads are pinned to CPUs {}, on no node that the vCPUs use", far.to_string()),
          "pin them beside the vCPUs");
    }
  }

  void check_memory() {
    for (const topology::NumaNode& node : host_.nodes) {
      std::uint64_t kibibytes = 0;
      for (const auto& [id, cell] : guest_.cells)
        kibibytes += cell.host_nodes == topology::CpuSet{node.id} ? cell.memory_kibibytes : 0;
      if (node.memory_bytes == 0 || kibibytes <= node.memory_bytes / 1024) continue;
      add(fmt::format("{} MiB of the guest's memory is bound to host node {}, which has {}", kibibytes >> 10U, node.id,
                      node.memory_bytes >> 20U),
          "give the guest less", Severity::kError);
    }
  }

  void check_cell(int id, const Guest::Cell& cell) {
    const std::string name = guest_.cells.size() == 1 ? "the guest" : fmt::format("cell {}", id);
    const std::vector<int> cpu_nodes = host_.nodes_of(cpus_of(cell));
    const std::string memory = cell.host_nodes.to_string();
    if (cpu_nodes.size() > 1) {
      add(fmt::format("the vCPUs of {} run on host nodes {}, which it takes for one", name, fmt::join(cpu_nodes, ", ")),
          "give the guest a cell for each host node, pinned to it");
    }
    if (std::ranges::any_of(cell.host_nodes, [&](int node) { return host_.node(node) == nullptr; })) {
      add(fmt::format("the memory of {} is bound to nodes {}, which the host does not all have", name, memory),
          "bind it to a node of this host", Severity::kError);
    } else if (cell.host_nodes.size() > 1) {
      add(fmt::format("the memory of {} is {} over host nodes {}", name, cell.interleaved ? "interleaved" : "spread",
                      memory),
          "bind each cell to one node with <memnode mode='strict'>");
    } else if (cell.host_nodes.empty() && host_has_nodes_) {
      add(fmt::format("the memory of {} is not bound to a host node", name), "bind it with <numatune>");
    } else if (!cell.host_nodes.empty() && cpu_nodes.size() == 1 && !cell.host_nodes.contains(cpu_nodes.front())) {
      add(fmt::format("{} has its vCPUs on host node {} but its memory on node {}", name, cpu_nodes.front(), memory),
          "put both on one node");
    }
    if (cuts_across(cell.vcpus, guest_.threads_per_core, true) ||
        cuts_across(cell.vcpus, guest_.vcpus_per_socket, false)) {
      add(fmt::format("{} (vCPUs {}) cuts across the guest's own sockets or cores", name, cell.vcpus.to_string()),
          "number each cell's vCPUs in one run, as the guest's <topology> does");
    }
  }

  /// Whether the vCPUs take part of a group of `size`. A part of just one socket is fine, but not of one core.
  static bool cuts_across(const topology::CpuSet& vcpus, int size, bool must_be_whole) {
    if (size <= 1) return false;
    std::map<int, int> taken;
    for (const int vcpu : vcpus) ++taken[vcpu / size];
    return (must_be_whole || taken.size() > 1) &&
           std::ranges::any_of(taken, [&](auto group) { return group.second != size; });
  }

  void check_device(const char* kind, const topology::Attachment& at, const Guest::Device& device) {
    const std::string name = fmt::format("{} {}", kind, device.on_host.to_string());
    if (!at.numa_node) {
      warn(findings_, fmt::format("the host does not know the NUMA node of {}", name),
           "run 'ringside doctor' on the host");
      return;
    }
    if (!device.cell && guest_.cells.size() > 1) {
      return add(fmt::format("{} is on no expander bus, so the guest cannot tell that it is on host node {}", name,
                             *at.numa_node),
                 "put it under a pxb-pcie root (pcie-expander-bus) of the cell that is pinned there");
    }
    const auto& [id, cell] = device.cell ? *guest_.cells.find(*device.cell) : *guest_.cells.begin();
    const std::vector<int> cpu_nodes = host_.nodes_of(cpus_of(cell));
    const std::string mismatch = fmt::format("{} is on host node {}, but its cell {} has its", name, *at.numa_node, id);
    if (!cpu_nodes.empty() && std::ranges::count(cpu_nodes, *at.numa_node) == 0) {
      add(fmt::format("{} vCPUs on node {}", mismatch, fmt::join(cpu_nodes, ", ")),
          "move the device to the cell on its own node, or pin this cell there");
    } else if (!cell.host_nodes.empty() && !cell.host_nodes.contains(*at.numa_node)) {
      add(fmt::format("{} memory on node {}", mismatch, cell.host_nodes.to_string()),
          "bind this cell's memory to the device's node");
    }
  }

  const Guest& guest_;
  const topology::Machine& host_;
  topology::CpuSet host_cpus_;
  bool host_has_nodes_;
  Findings findings_;
};

}  // namespace

Findings check_guest(const Guest& guest, const topology::Machine& host) { return GuestAudit(guest, host).run(); }

}  // namespace ringside::doctor
