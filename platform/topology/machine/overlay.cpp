#include "platform/topology/machine/overlay.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringside::topology {

std::optional<std::string> mismatch(const Machine& live, const Machine& described) {
  for (int index = 0; index < std::ssize(live.gpus); ++index) {
    const Gpu& gpu = live.gpus[index];
    const bool has_addresses = !described.gpus.empty() && described.gpus.front().at.pci;
    if (has_addresses ? gpu.at.pci && gpu.accessible && !described.find_gpu(*gpu.at.pci)
                      : described.gpus.size() != live.gpus.size()) {
      return fmt::format("it does not describe GPU {}", live.gpu_label(index));
    }
  }
  for (int index = 0; index < std::ssize(described.gpus); ++index) {
    const auto& address = described.gpus[index].at.pci;
    if (address ? !live.find_gpu(*address) : live.gpus.empty())
      return fmt::format("this host has no GPU {}", described.gpu_label(index));
  }
  for (const NumaNode& node : described.nodes) {
    const NumaNode* real = live.node(node.id);
    if (!node.cpus.empty() && (real == nullptr || !real->cpus.includes(node.cpus))) {
      return fmt::format("CPUs {} are not all on NUMA node {} here", node.cpus.to_string(), node.id);
    }
  }
  return std::nullopt;
}

Machine with_devices_of(const Machine& live, const Machine& described) {
  Machine machine = live;
  machine.gpus = described.gpus;
  machine.gpu_links = described.gpu_links;
  for (std::size_t index = 0; index < machine.gpus.size(); ++index) {
    Gpu& gpu = machine.gpus[index];
    // A description without addresses is matched by position.
    if (!gpu.at.pci && live.gpus.size() != machine.gpus.size()) continue;
    const auto same = gpu.at.pci ? live.find_gpu(*gpu.at.pci) : std::optional<int>(index);
    if (!same) continue;
    Gpu real = live.gpus[*same];
    if (gpu.at.located()) {
      const NumaNode* node = live.node(gpu.at.numa_node);
      real.at.numa_node = gpu.at.numa_node;
      real.at.cpus = gpu.at.cpus.empty() && node != nullptr ? node->cpus : gpu.at.cpus;
    }
    if (!gpu.at.path.empty()) real.at.path = gpu.at.path;
    real.measured_bandwidth = gpu.measured_bandwidth;
    gpu = real;
  }
  // Which cards work is known only now, so a description just says where they are.
  for (Nic& nic : machine.nics) {
    const auto same = std::ranges::find_if(described.nics, [&](const Nic& other) {
      return other.at.pci ? other.at.pci == nic.at.pci : !other.name.empty() && other.name == nic.name;
    });
    if (same == described.nics.end() || !same->at.located()) continue;
    nic.at.numa_node = same->at.numa_node;
    nic.at.cpus = same->at.cpus;
    nic.at.path = same->at.path;
  }
  return machine;
}

void locate_by_bandwidth(const Machine& machine, Gpu& gpu) {
  constexpr double kAsGood = 0.95;
  double best = 0;
  for (const auto& [id, bandwidth] : gpu.measured_bandwidth) best = std::max(best, bandwidth);
  CpuSet near;
  bool some_are_far = false;
  for (const auto& [id, bandwidth] : gpu.measured_bandwidth) {
    const NumaNode* node = machine.node(id);
    if (node != nullptr && bandwidth >= kAsGood * best) near |= node->cpus;
    some_are_far = some_are_far || bandwidth < kAsGood * best;
  }
  if (some_are_far && !near.empty()) machine.locate(gpu.at, near);
}

}  // namespace ringside::topology
