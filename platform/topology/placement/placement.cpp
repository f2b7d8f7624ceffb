#include "platform/topology/placement/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/indices.hpp"
#include "platform/topology/machine/relation.hpp"

namespace ringside::topology {
namespace {

/// The allowed CPUs of one NUMA node, and the ranks that share them.
struct Domain {
  std::optional<int> node{};
  CpuSet cpus{};
  std::vector<CpuSet> cores{};
  std::vector<int> ranks{};
  std::ptrdiff_t socket = 0;
};

std::vector<Domain> make_domains(const Machine& machine) {
  std::vector<Domain> domains;
  CpuSet rest = machine.allowed_cpus;
  const auto add = [&](std::optional<int> node, const CpuSet& cpus) {
    if (cpus.empty()) return;
    Domain domain{.node = node, .cpus = cpus};
    domain.socket =
        std::ranges::find_if(machine.sockets, [&](const CpuSet& socket) { return socket.intersects(cpus); }) -
        machine.sockets.begin();
    CpuSet loose = cpus;
    for (const CpuSet& core : machine.cores) {
      if (!core.intersects(loose)) continue;
      domain.cores.push_back(core & loose);
      loose = loose - core;
    }
    for (const int cpu : loose) domain.cores.push_back({cpu});
    rest = rest - cpus;
    domains.push_back(std::move(domain));
  };
  for (const NumaNode& node : machine.nodes) add(node.id, node.cpus & rest);
  // Some descriptions say which CPUs are near each GPU, but name no nodes; others leave out disallowed nodes.
  for (const Gpu& gpu : machine.gpus) add(std::nullopt, gpu.at.cpus & rest);
  for (const CpuSet& socket : machine.sockets) add(std::nullopt, socket & rest);
  add(std::nullopt, CpuSet(rest));
  if (domains.empty()) throw InputError("the machine's description has no CPU that a rank may use");
  return domains;
}

/// A rank without a GPU is like one whose GPU's locality is unknown.
Attachment gpu_attachment(const Machine& machine, const Placement& placement) {
  return placement.gpu ? machine.gpus[*placement.gpu].at : Attachment{};
}

bool is_beside(const Domain& domain, const Attachment& gpu) {
  return domain.cpus.intersects(gpu.cpus) || (gpu.numa_node && domain.node == gpu.numa_node);
}

/// The domains that suit a GPU: those beside it, else the nearest, else all.
std::vector<Domain*> domains_near(const Machine& machine, const Attachment& gpu, std::vector<Domain>& domains) {
  const auto distance = [&](const Domain& domain) {
    if (is_beside(domain, gpu)) return 0;
    return gpu.numa_node && domain.node ? machine.distance(*gpu.numa_node, *domain.node) : 1000;
  };
  std::vector<Domain*> nearest;
  for (Domain& domain : domains) {
    if (!nearest.empty() && distance(domain) < distance(*nearest.front())) nearest.clear();
    if (nearest.empty() || distance(domain) == distance(*nearest.front())) nearest.push_back(&domain);
  }
  return nearest;
}

/// The domain in which one more rank would get the most; among equals, on the emptiest socket.
Domain& roomiest(const std::vector<Domain*>& candidates) {
  std::vector<std::ptrdiff_t> on_socket;
  for (const Domain* domain : candidates) {
    if (domain->socket >= std::ssize(on_socket)) on_socket.resize(domain->socket + 1);
    on_socket[domain->socket] += std::ssize(domain->ranks);
  }
  const auto room = [&](const Domain* domain) {
    const std::size_t ranks = domain->ranks.size() + 1;
    return std::tuple(ranks <= domain->cpus.size(),
                      static_cast<double>(domain->cores.size()) / static_cast<double>(ranks),
                      -on_socket[domain->socket]);
  };
  return *std::ranges::max(candidates, {}, room);
}

void assign_domains(const Machine& machine, const std::vector<Placement>& placements, std::vector<Domain>& domains) {
  std::vector<std::vector<Domain*>> choices;
  choices.reserve(placements.size());
  for (const Placement& placement : placements) {
    choices.push_back(domains_near(machine, gpu_attachment(machine, placement), domains));
  }
  // Ranks with the fewest choices go first. Among ranks with the same choices, neighbours stay together.
  std::vector<int> order = indices_below(placements.size());
  std::ranges::stable_sort(order, [&](int a, int b) {
    return choices[a].size() != choices[b].size() ? choices[a].size() < choices[b].size() : choices[a] < choices[b];
  });
  for (std::size_t first = 0, last = 0; first < order.size(); first = last) {
    std::vector<Domain*> taken;
    for (; last < order.size() && choices[order[last]] == choices[order[first]]; ++last) {
      taken.push_back(&roomiest(choices[order[first]]));
      taken.back()->ranks.push_back(-1);
    }
    for (Domain* domain : taken) domain->ranks.pop_back();
    std::ranges::sort(taken);
    for (std::size_t i = 0; i < taken.size(); ++i) taken[i]->ranks.push_back(order[first + i]);
  }
}

/// What a domain's ranks share out: whole cores if there are enough, or else hardware threads.
std::vector<CpuSet> units_of(const Domain& domain) {
  if (domain.ranks.size() <= domain.cores.size()) return domain.cores;
  std::vector<CpuSet> threads;
  for (const CpuSet& core : domain.cores) {
    for (const int cpu : core) threads.push_back({cpu});
  }
  return threads;
}

/// The CPUs of the `index`-th of some ranks, which share units only if they must.
CpuSet share_of(const std::vector<CpuSet>& units, std::size_t ranks, std::size_t index, const CpuSet& near,
                int cores_per_rank) {
  if (ranks > units.size()) return units[index % units.size()];
  const std::size_t each = units.size() / ranks;
  const std::size_t spare = units.size() % ranks;
  const std::size_t first = index * each + std::min(index, spare);
  const std::span share(&units[first], each + (index < spare ? 1 : 0));
  const bool partly_near = std::ranges::any_of(share, [&](const CpuSet& unit) { return unit.intersects(near); });
  CpuSet cpus;
  for (int taken = 0; const CpuSet& unit : share) {
    if ((!partly_near || unit.intersects(near)) && (cores_per_rank == 0 || taken++ < cores_per_rank)) cpus |= unit;
  }
  return cpus;
}

CpuSet widen(const Machine& machine, const Domain& domain, const CpuSet& share, Scope scope) {
  if (scope == Scope::kExclusive) return share;
  const std::vector<CpuSet>& groups = scope == Scope::kSocket ? machine.sockets : machine.caches;
  const auto best = std::ranges::max_element(groups, {}, [&](const CpuSet& group) { return (group & share).size(); });
  if (scope == Scope::kNode || best == groups.end() || !best->intersects(share)) return domain.cpus;
  // One cache can span several nodes, and one node several sockets.
  return scope == Scope::kSocket ? (*best & machine.allowed_cpus) | domain.cpus : *best & domain.cpus;
}

std::optional<int> memory_node(const Machine& machine, std::optional<int> cpu_node) {
  if (!cpu_node || machine.node(*cpu_node)->usable_memory) return cpu_node;
  std::optional<int> best;
  const auto cost = [&](int id) { return std::pair(machine.distance(*cpu_node, id), machine.node(id)->cpus.empty()); };
  for (const NumaNode& node : machine.nodes) {
    if (node.usable_memory && (!best || cost(node.id) < cost(*best))) best = node.id;
  }
  return best;
}

void add_reasons(const Machine& machine, const Domain& domain, const Attachment& location, Scope scope,
                 Placement& placement) {
  const std::string place = domain.node ? fmt::format("NUMA node {}", *domain.node) : "CPUs " + domain.cpus.to_string();
  const Attachment gpu = gpu_attachment(machine, placement);
  if (!gpu.located()) {
    placement.reasons.push_back(fmt::format("{}, so ranks are spread evenly, and this one goes to {}",
                                            placement.gpu ? "its GPU's locality is unknown" : "it has no GPU", place));
  } else {
    placement.reasons.push_back(fmt::format(
        "GPU {} is {} {}", machine.gpu_label(placement.gpu.value_or(0)),
        is_beside(domain, gpu) ? "attached to" : "out of reach, and the nearest allowed CPUs are on", place));
  }
  constexpr std::array kScopes{"its own share", "the cache group around its share", "all of them",
                               "their whole socket"};
  placement.reasons.push_back(fmt::format("the {} allowed cores there serve {}, and it takes {}", domain.cores.size(),
                                          base::counted(domain.ranks.size(), "rank"),
                                          kScopes[static_cast<std::size_t>(scope)]));
  if (placement.numa_node != domain.node && placement.numa_node) {
    placement.reasons.push_back(fmt::format("{} has no memory that it may use, and node {} is the nearest that has",
                                            place, *placement.numa_node));
  }
  if (placement.nic) {
    placement.reasons.push_back(fmt::format("NIC{} is the nearest working card ({})", *placement.nic,
                                            name_of(relation(location, machine.nics[*placement.nic].at))));
  }
}

void add_warnings(const Machine& machine, const Domain& domain, Placement& placement) {
  if (domain.ranks.size() > domain.cpus.size()) {
    placement.warnings.push_back(fmt::format("{} ranks share CPUs {}, so they will slow each other down",
                                             domain.ranks.size(), domain.cpus.to_string()));
  }
  if (!placement.gpu) return;
  const Attachment& at = machine.gpus[*placement.gpu].at;
  const std::string gpu = machine.gpu_label(*placement.gpu);
  if (!at.located()) {
    placement.warnings.push_back(
        fmt::format("the NUMA node of GPU {} is unknown, so its rank may be far from it", gpu));
  } else if (!is_beside(domain, at)) {
    placement.warnings.push_back(
        fmt::format("none of the CPUs beside GPU {} ({}) is allowed, so its rank runs on {}", gpu,
                    at.cpus.empty() ? fmt::format("node {}", at.numa_node.value_or(0)) : at.cpus.to_string(),
                    placement.cpus.to_string()));
  }
}

}  // namespace

std::vector<Placement> place_ranks(const Machine& machine, int ranks, const std::vector<int>& gpus,
                                   const PlacementOptions& options) {
  std::vector<Placement> placements(ranks);
  for (int rank = 0; rank < ranks && !gpus.empty(); ++rank) placements[rank].gpu = gpus[rank % gpus.size()];
  std::vector<Domain> domains = make_domains(machine);
  assign_domains(machine, placements, domains);

  // A GPU can be nearest to one part of its node, so shares go out in the order of those parts.
  const auto first_near_cpu = [&](int rank) {
    const CpuSet near = gpu_attachment(machine, placements[rank]).cpus;
    return std::pair(near.empty() ? 0 : near.first(), rank);
  };
  for (Domain& domain : domains) {
    std::ranges::sort(domain.ranks, {}, first_near_cpu);
    const std::optional<int> node = memory_node(machine, domain.node);
    const std::vector<CpuSet> units = units_of(domain);
    for (std::size_t index = 0; index < domain.ranks.size(); ++index) {
      Placement& placement = placements[domain.ranks[index]];
      const Attachment gpu = gpu_attachment(machine, placement);
      const CpuSet share = share_of(units, domain.ranks.size(), index, gpu.cpus, options.cores_per_rank);
      placement.cpus = widen(machine, domain, share, options.scope);
      placement.numa_node = node;
      const Attachment location = gpu.located() ? gpu : Attachment{.numa_node = domain.node, .cpus = placement.cpus};
      placement.nic = nearest_nic(machine, location, placement.gpu.value_or(domain.ranks[index]));
      add_reasons(machine, domain, location, options.scope, placement);
      add_warnings(machine, domain, placement);
    }
  }
  return placements;
}

std::vector<Placement> place_ranks_seeing(const Machine& machine, int local_ranks, const std::vector<int>& visible,
                                          const PlacementOptions& options) {
  // A rank that sees one GPU of many cannot know which the others have. Each GPU then gets a fixed share of cores.
  if (visible.size() == 1 && local_ranks > 1) {
    const Vendor vendor = machine.gpus[visible.front()].vendor;
    const auto all = indices_where(machine.gpus.size(), [&](int gpu) { return machine.gpus[gpu].vendor == vendor; });
    if (std::ssize(all) >= local_ranks) {
      const auto position = std::ranges::find(all, visible.front()) - all.begin();
      return std::vector(local_ranks, place_ranks(machine, static_cast<int>(all.size()), all, options)[position]);
    }
  }
  return place_ranks(machine, local_ranks, visible, options);
}

}  // namespace ringside::topology
