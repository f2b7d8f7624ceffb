#include "platform/topology/machine/machine.hpp"

#include <algorithm>

#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

/// The distance between the two halves of a group, if they are equal runs with a gap between them; else 0.
int thread_offset(const CpuSet& group) {
  const std::vector<int> cpus(group.begin(), group.end());
  const std::size_t half = cpus.size() / 2;
  if (half == 0 || cpus.size() % 2 != 0) return 0;
  const int run = static_cast<int>(half) - 1;
  const bool two_runs =
      cpus[half - 1] - cpus[0] == run && cpus.back() - cpus[half] == run && cpus[half] > cpus[half - 1] + 1;
  return two_runs ? cpus[half] - cpus[0] : 0;
}

}  // namespace

CpuSet Machine::all_cpus() const {
  CpuSet all;
  for (const CpuSet& core : cores) {
    for (const int cpu : core) all.insert(cpu);
  }
  return all;
}

const NumaNode* Machine::node(std::optional<int> id) const {
  const auto found = std::ranges::find_if(nodes, [&](const NumaNode& node) { return node.id == id; });
  return found == nodes.end() ? nullptr : &*found;
}

CpuSet Machine::cpus_beside(const Attachment& at) const {
  const NumaNode* own = node(at.numa_node);
  return own != nullptr ? own->cpus | at.cpus : at.cpus;
}

std::vector<int> Machine::nodes_of(const CpuSet& cpus) const {
  std::vector<int> ids;
  for (const NumaNode& node : nodes) {
    if (node.cpus.intersects(cpus)) ids.push_back(node.id);
  }
  return ids;
}

int Machine::distance(int from, int to) const {
  if (from == to) return 10;
  const NumaNode* origin = node(from);
  if (origin != nullptr && origin->distances.contains(to)) return origin->distances.at(to);
  const NumaNode* target = node(to);
  const bool same_socket =
      origin != nullptr && target != nullptr && std::ranges::any_of(sockets, [&](const CpuSet& socket) {
        return socket.intersects(origin->cpus) && socket.intersects(target->cpus);
      });
  return same_socket ? 12 : 20;
}

int Machine::count_cores(const CpuSet& cpus) const {
  return static_cast<int>(std::ranges::count_if(cores, [&](const CpuSet& core) { return core.intersects(cpus); }));
}

std::optional<int> Machine::find_gpu(const PciAddress& address) const {
  const auto found = std::ranges::find_if(gpus, [&](const Gpu& gpu) { return gpu.at.pci == address; });
  return found == gpus.end() ? std::nullopt : std::optional(static_cast<int>(found - gpus.begin()));
}

std::string Machine::gpu_label(int index) const {
  const auto& address = gpus.at(index).at.pci;
  return address ? address->to_string() : std::to_string(index);
}

void Machine::locate(Attachment& at, const CpuSet& near) const {
  const std::vector<int> touched = nodes_of(near);
  const auto with_cpus = std::ranges::count_if(nodes, [](const NumaNode& node) { return !node.cpus.empty(); });
  at.numa_node = touched.size() == 1 ? std::optional(touched.front()) : std::nullopt;
  at.cpus = with_cpus > 1 && std::ssize(touched) == with_cpus ? CpuSet() : near;
}

void Machine::link_gpus(int from, std::optional<int> to, int count) {
  if (to == from || count <= 0) return;
  if (to && *to < from) std::swap(from, *to);
  const auto known =
      std::ranges::find_if(gpu_links, [&](const GpuLink& link) { return link.from == from && link.to == to; });
  if (known == gpu_links.end()) {
    gpu_links.push_back({from, to, count});
  } else {
    known->count = std::max(known->count, count);
  }
}

void Machine::sort_devices() {
  std::ranges::stable_sort(nics, {}, [](const Nic& nic) { return nic.at.pci; });
  std::vector<int> order = indices_below(gpus.size());
  std::ranges::stable_sort(order, {}, [&](int gpu) { return gpus[gpu].at.pci; });
  std::vector<int> new_index(gpus.size());
  std::vector<Gpu> sorted;
  for (const int old : order) {
    new_index[old] = static_cast<int>(sorted.size());
    sorted.push_back(std::move(gpus[old]));
  }
  gpus = std::move(sorted);
  for (GpuLink& link : gpu_links) {
    link.from = new_index[link.from];
    if (link.to) link.to = new_index[*link.to];
    if (link.to && *link.to < link.from) std::swap(link.from, *link.to);
  }
  std::ranges::sort(gpu_links, {}, [](const GpuLink& link) { return std::pair(link.from, link.to); });
}

void Machine::infer_cores(const std::vector<CpuSet>& groups) {
  cores.clear();
  CpuSet taken;
  for (const CpuSet& group : groups) {
    const int offset = group.intersects(taken) ? 0 : thread_offset(group);
    for (const int cpu : group) {
      if (taken.contains(cpu)) continue;
      cores.push_back({cpu, cpu + offset});
      taken.insert(cpu);
      taken.insert(cpu + offset);
    }
  }
  std::ranges::sort(cores, {}, &CpuSet::first);
}

std::optional<Vendor> gpu_vendor(unsigned pci_vendor, unsigned pci_class) {
  const bool vga = pci_class == 0x0300;
  const bool headless = pci_class == 0x0302 || pci_class == 0x0380;
  const bool accelerator = pci_class == 0x1200;
  if (pci_vendor == 0x10de && (vga || headless || accelerator)) return Vendor::kNvidia;
  if (pci_vendor == 0x1002 && (vga || headless || accelerator)) return Vendor::kAmd;
  // Intel's VGA devices are integrated graphics, and its accelerators are not GPUs.
  if (pci_vendor == 0x8086 && headless) return Vendor::kIntel;
  // Some descriptions have classes but no vendors.
  if (pci_vendor == 0 && (vga || headless)) return Vendor::kUnknown;
  return std::nullopt;
}

std::optional<double> pcie_bandwidth(double transfer_rate, int lanes) {
  if (!(transfer_rate > 0 && transfer_rate < 1000) || lanes <= 0 || lanes > 32) return std::nullopt;
  const double payload = transfer_rate < 8 ? 8.0 / 10 : 128.0 / 130;
  return transfer_rate * payload * lanes / 8;
}

}  // namespace ringside::topology
