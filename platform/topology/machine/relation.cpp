#include "platform/topology/machine/relation.hpp"

#include <algorithm>
#include <array>
#include <tuple>

namespace ringside::topology {

Relation relation(const Attachment& a, const Attachment& b) {
  const bool apart = a.numa_node && b.numa_node ? a.numa_node != b.numa_node
                                                : !a.cpus.empty() && !b.cpus.empty() && !a.cpus.intersects(b.cpus);
  if (apart) return Relation::kSystem;
  const auto shared = std::mismatch(a.path.begin(), a.path.end(), b.path.begin(), b.path.end()).first - a.path.begin();
  if (shared >= 2) return a.path == b.path ? Relation::kOneSwitch : Relation::kSeveralSwitches;
  if (shared == 1) return Relation::kHostBridge;
  return a.located() && b.located() ? Relation::kNode : Relation::kSystem;
}

std::string_view name_of(Relation relation) {
  constexpr std::array<std::string_view, 5> kNames{"PIX", "PXB", "PHB", "NODE", "SYS"};
  return kNames[static_cast<std::size_t>(relation)];
}

int links_between(const Machine& machine, int a, int b) {
  int direct = 0;
  int a_to_switches = 0;
  int b_to_switches = 0;
  for (const GpuLink& link : machine.gpu_links) {
    if (link.from == std::min(a, b) && link.to == std::max(a, b)) direct = link.count;
    if (link.from == a && !link.to) a_to_switches = link.count;
    if (link.from == b && !link.to) b_to_switches = link.count;
  }
  return direct + std::min(a_to_switches, b_to_switches);
}

std::optional<int> nearest_nic(const Machine& machine, const Attachment& from, int turn) {
  const auto cost = [&](int nic) {
    const Attachment& at = machine.nics[nic].at;
    return std::tuple(!machine.nics[nic].rdma, relation(from, at), -at.link_bandwidth.value_or(0));
  };
  std::vector<int> best;
  for (int nic = 0; nic < std::ssize(machine.nics); ++nic) {
    if (!machine.nics[nic].up) continue;
    if (!best.empty() && cost(nic) < cost(best.front())) best.clear();
    if (best.empty() || cost(nic) == cost(best.front())) best.push_back(nic);
  }
  return best.empty() ? std::nullopt : std::optional(best[turn % best.size()]);
}

}  // namespace ringside::topology
