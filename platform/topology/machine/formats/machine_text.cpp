#include <fmt/core.h>

#include "platform/base/table.hpp"
#include "platform/topology/machine/formats/machine_tree.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "platform/topology/machine/relation.hpp"

namespace ringside::topology {
namespace {

void draw(const MachineTree& tree, const std::string& indent, std::string& text) {
  text += tree.title + (tree.detail.empty() ? "" : "  " + tree.detail) + '\n';
  for (const MachineTree& child : tree.children) {
    const bool last = &child == &tree.children.back();
    text += indent + (last ? "└─ " : "├─ ");
    draw(child, indent + (last ? "   " : "│  "), text);
  }
}

std::string link_name(const Machine& machine, int a, int b) {
  if (a == b) return "X";
  if (const int links = links_between(machine, a, b); links > 0) return fmt::format("NV{}", links);
  return std::string(name_of(relation(machine.gpus[a].at, machine.gpus[b].at)));
}

std::string matrix(const Machine& machine) {
  const int gpus = static_cast<int>(machine.gpus.size());
  std::vector<std::string> headings{""};
  for (int gpu = 0; gpu < gpus; ++gpu) headings.push_back(fmt::format("GPU{}", gpu));
  headings.insert(headings.end(), {"node", "cpus", "nearest NIC"});
  base::Table table(headings);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    const Attachment& at = machine.gpus[gpu].at;
    std::vector<std::string> row{headings[gpu + 1]};
    for (int other = 0; other < gpus; ++other) row.push_back(link_name(machine, gpu, other));
    const auto nic = nearest_nic(machine, at, gpu);
    row.push_back(at.numa_node ? std::to_string(*at.numa_node) : "unknown");
    row.push_back(at.cpus.empty() ? "unknown" : at.cpus.to_string());
    row.push_back(nic ? fmt::format("NIC{} ({})", *nic, name_of(relation(at, machine.nics[*nic].at))) : "none");
    table.add(row);
  }
  return table.to_string() +
         "\nNV# NVLinks or xGMI links, PIX one PCIe switch, PXB several, PHB one host bridge, NODE one NUMA node, SYS "
         "farther\n";
}

}  // namespace

std::string machine_text(const Machine& machine) {
  std::string text;
  draw(machine_tree(machine), "", text);
  return text + '\n' + (machine.gpus.empty() ? "No GPUs.\n" : matrix(machine));
}

}  // namespace ringside::topology
