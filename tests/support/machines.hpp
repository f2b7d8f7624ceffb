#pragma once

#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::test {

/// A machine numbered as Intel's are, with every core's second thread after all the first ones.
/// `gpu_nodes` has each GPU's node, or -1 where that is unknown.
inline topology::Machine make_machine(int nodes, int cores_per_node, int threads,
                                      const std::vector<int>& gpu_nodes = {}) {
  topology::Machine machine;
  for (int id = 0; id < nodes; ++id) {
    topology::NumaNode& node = machine.nodes.emplace_back(topology::NumaNode{.id = id});
    for (int core = id * cores_per_node; core < (id + 1) * cores_per_node; ++core) {
      topology::CpuSet& cpus = machine.cores.emplace_back();
      for (int thread = 0; thread < threads; ++thread) cpus.insert(core + thread * nodes * cores_per_node);
      node.cpus |= cpus;
    }
  }
  machine.allowed_cpus = machine.all_cpus();
  for (const int node : gpu_nodes) {
    const auto bus = static_cast<unsigned>(machine.gpus.size() + 1);
    auto& gpu = machine.gpus.emplace_back(
        ringside::topology::Gpu{.at = {.pci = topology::PciAddress{.bus = bus}}, .name = "H100"});
    if (node >= 0) machine.locate(gpu.at, machine.nodes[node].cpus);
  }
  return machine;
}

inline topology::CpuSet cpus(const char* list) { return topology::CpuSet::parse_list(list).value(); }

}  // namespace ringside::test
