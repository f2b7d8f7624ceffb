#include "platform/topology/machine/formats/machine_tree.hpp"

#include <fmt/format.h>

#include "platform/base/text.hpp"

namespace ringside::topology {
namespace {

using Kind = MachineTree::Kind;

MachineTree& child(MachineTree& parent, Kind kind, const std::string& title, const std::string& detail = "") {
  for (MachineTree& known : parent.children) {
    if (known.title == title && known.detail == detail) return known;
  }
  return parent.children.emplace_back(MachineTree{kind, title, detail});
}

/// The socket that holds all of these CPUs, or else the root.
MachineTree& socket_branch(MachineTree& root, const Machine& machine, const CpuSet& cpus) {
  for (std::size_t index = 0; index < machine.sockets.size() && !cpus.empty(); ++index) {
    if (machine.sockets[index].includes(cpus)) return child(root, Kind::kSocket, fmt::format("Socket {}", index));
  }
  return root;
}

MachineTree& node_branch(MachineTree& root, const Machine& machine, const NumaNode& node) {
  std::string cpus = node.cpus.to_string();
  if (cpus.size() > 40) cpus = cpus.substr(0, cpus.rfind(',', 30)) + fmt::format(",... ({})", node.cpus.size());
  return child(socket_branch(root, machine, node.cpus), Kind::kNode, fmt::format("NUMA node {}", node.id),
               (cpus.empty() ? "no CPUs" : "CPUs " + cpus) + (node.usable_memory ? "" : ", no memory for jobs"));
}

void add_device(MachineTree& root, const Machine& machine, const Attachment& at, MachineTree leaf,
                std::vector<std::string> facts) {
  const NumaNode* node = machine.node(at.numa_node);
  MachineTree* parent = node != nullptr ? &node_branch(root, machine, *node)
                                        : &child(socket_branch(root, machine, at.cpus), Kind::kNode, "Unknown node",
                                                 at.cpus.empty() ? "" : "CPUs " + at.cpus.to_string());
  for (std::size_t level = 0; level < at.path.size(); ++level) {
    parent =
        &child(*parent, Kind::kBridge, level == 0 ? "Host bridge" : "PCIe switch", base::printable(at.path[level]));
  }
  if (at.pci) facts.insert(facts.begin(), at.pci->to_string());
  if (at.link_bandwidth) facts.push_back(fmt::format("{:.1f} GB/s", *at.link_bandwidth));
  std::erase(facts, "");
  leaf.detail = base::printable(fmt::format("{}", fmt::join(facts, ", ")));
  parent->children.push_back(std::move(leaf));
}

}  // namespace

MachineTree machine_tree(const Machine& machine) {
  const CpuSet all = machine.all_cpus();
  MachineTree root{
      .title = "Machine",
      .detail = all.empty() ? "CPUs unknown" : fmt::format("{} cores, {} CPUs", machine.cores.size(), all.size())};
  if (machine.allowed_cpus != all) root.detail += ", allowed " + machine.allowed_cpus.to_string();
  for (const NumaNode& node : machine.nodes) node_branch(root, machine, node);
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const Gpu& gpu = machine.gpus[index];
    add_device(root, machine, gpu.at, {.kind = Kind::kGpu, .title = fmt::format("GPU{}", index), .gpu = index},
               {gpu.name, gpu.accessible ? "" : "withheld"});
  }
  for (std::size_t index = 0; index < machine.nics.size(); ++index) {
    const Nic& nic = machine.nics[index];
    add_device(root, machine, nic.at, {.kind = Kind::kNic, .title = fmt::format("NIC{}", index)},
               {nic.name, nic.rdma ? "RDMA" : "", nic.up ? "" : "down"});
  }
  return root;
}

}  // namespace ringside::topology
