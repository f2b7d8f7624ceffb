#include "platform/topology/fabric/tiers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <unordered_set>

#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

/// Each place's leaves. They are numbered from the hosts that have most, so that one unit's rails are consecutive.
std::vector<std::vector<int>> leaves_by_place(const Hierarchy& network, std::size_t host_count,
                                              const std::vector<int>& hosts) {
  auto by_host = network.groups_by_host(host_count);
  std::vector<std::vector<int>> leaves;
  leaves.reserve(hosts.size());
  for (const int host : hosts) leaves.push_back(std::move(by_host[host]));
  std::vector<int> places = indices_below(hosts.size());
  std::ranges::stable_sort(places, std::greater(), [&](int place) { return leaves[place].size(); });
  std::vector<int> numbers(network.groups.size(), -1);
  for (int next = 0; const int place : places) {
    for (int& leaf : leaves[place]) {
      if (numbers[leaf] < 0) numbers[leaf] = next++;
      leaf = numbers[leaf];
    }
    std::sort(leaves[place].begin(), leaves[place].end());
  }
  return leaves;
}

/// Gathers each set of the highest tier where it starts, and then does the same inside it.
void gather_domains(std::span<int> places, std::span<const Tier> domains, const std::vector<int>& leaf,
                    std::vector<int>& starts) {
  if (domains.empty() || places.size() < 2) return;
  const std::vector<int>& domain = domains.back().first;
  for (std::size_t at = places.size(); at-- > 0;) starts[domain[places[at]]] = static_cast<int>(at);
  std::ranges::stable_sort(places, [&](int a, int b) { return starts[domain[a]] < starts[domain[b]]; });
  for (auto first = places.begin(); first != places.end();) {
    const auto end = std::find_if(first, places.end(), [&](int place) { return domain[place] != domain[*first]; });
    gather_domains({first, end}, domains.first(domains.size() - 1), leaf, starts);
    // A domain that straddles leaves starts on the one where the last domain ended.
    if (first != places.begin() && leaf[first[-1]] == leaf[end[-1]] && leaf[first[-1]] != leaf[*first])
      std::reverse(first, end);
    first = end;
  }
}

}  // namespace

std::vector<Tier> tiers_of(const Hierarchy& hierarchy, std::size_t host_count, const std::vector<int>& hosts) {
  const auto places = static_cast<int>(hosts.size());
  const auto groups = static_cast<int>(hierarchy.groups.size());
  std::vector<int> place_of(host_count, -1);
  for (int place = 0; place < places; ++place) place_of[hosts[place]] = place;
  // Places come first among the members, so a set that has any goes by its first place.
  DisjointSets sets(places + groups);
  std::vector<int> highest(places, -1);
  std::vector<Tier> tiers(hierarchy.levels());
  for (int level = 0; Tier & tier : tiers) {
    for (int group = 0; group < groups; ++group) {
      if (hierarchy.groups[group].level != level) continue;
      for (const int host : hierarchy.groups[group].hosts) {
        if (place_of[host] >= 0) sets.join(place_of[host], places + group);
      }
      for (const int child : hierarchy.groups[group].children) {
        if (sets.find(places + child) < places) sets.join(places + child, places + group);
      }
    }
    for (int group = groups; group-- > 0;) {
      const int set = sets.find(places + group);
      if (hierarchy.groups[group].level == level && set < places) highest[set] = group;
    }
    tier.level = level++;
    for (int place = 0; place < places; ++place) {
      tier.first.push_back(sets.find(place));
      tier.group.push_back(highest[tier.first.back()]);
      tier.sets += tier.first.back() == place ? 1 : 0;
    }
  }
  return tiers;
}

std::vector<Tier> nested_tiers(const Fabric& fabric, const Hierarchy& network, const std::vector<int>& hosts) {
  std::vector<Tier> tiers = tiers_of(network, fabric.hosts.size(), hosts);
  for (Tier& tier : tiers_of(fabric.domains, fabric.hosts.size(), hosts)) {
    tier.is_domain = true;
    tiers.push_back(std::move(tier));
  }
  std::ranges::sort(tiers, [](const Tier& a, const Tier& b) {
    return std::tie(a.sets, a.is_domain, b.level) < std::tie(b.sets, b.is_domain, a.level);
  });
  return tiers;
}

std::vector<int> order_hosts(const Fabric& fabric, const std::vector<int>& hosts) {
  const Hierarchy network = fabric.network();
  const std::vector<Tier> switches = tiers_of(network, fabric.hosts.size(), hosts);
  const auto leaves = leaves_by_place(network, fabric.hosts.size(), hosts);
  std::vector<int> places = indices_below(hosts.size());
  const std::vector<int> leaf = switches.empty() ? places : switches.front().first;
  std::ranges::stable_sort(places, [&](int a, int b) {
    for (auto tier = switches.rbegin(); tier != switches.rend(); ++tier) {
      if (tier->first[a] != tier->first[b]) return tier->first[a] < tier->first[b];
    }
    return switches.empty() ? a < b : leaves[a] < leaves[b];
  });
  std::vector<int> starts(hosts.size());
  gather_domains(places, tiers_of(fabric.domains, fabric.hosts.size(), hosts), leaf, starts);
  for (int& place : places) place = hosts[place];
  return places;
}

std::vector<Crossings> count_crossings(const Fabric& fabric, std::vector<std::vector<int>> rings) {
  for (std::vector<int>& ring : rings) std::erase(ring, -1);
  std::vector<int> hosts;
  std::vector<int> place_of(fabric.hosts.size(), -1);
  for (const int host : rings.front()) {
    if (place_of[host] >= 0) continue;
    place_of[host] = static_cast<int>(hosts.size());
    hosts.push_back(host);
  }
  std::vector<Crossings> all;
  for (const Tier& tier : nested_tiers(fabric, fabric.switches, hosts)) {
    Crossings& crossings = all.emplace_back(Crossings{tier.is_domain, tier.level});
    for (const std::vector<int>& ring : rings) {
      int& count = crossings.counts.emplace_back();
      for (std::size_t at = 0; at < ring.size(); ++at)
        count += tier.first[place_of[ring[at]]] != tier.first[place_of[ring[(at + 1) % ring.size()]]] ? 1 : 0;
    }
  }
  return all;
}

HostOrder order_named_hosts(const Fabric& fabric, const std::vector<std::string>& names) {
  std::vector<std::vector<std::string>> spellings(fabric.hosts.size());
  std::vector<int> known;
  std::vector<std::string> unknown;
  std::unordered_set<std::string_view> seen;
  for (std::size_t index = 0; const int host : fabric.find(names)) {
    const std::string& name = names[index++];
    if (!seen.insert(name).second) continue;
    if (host >= 0 && spellings[host].empty()) known.push_back(host);
    std::vector<std::string>& list = host >= 0 ? spellings[host] : unknown;
    list.push_back(name);
  }
  HostOrder order{.warnings = fabric.warnings};
  for (const int host : order_hosts(fabric, known))
    order.names.insert(order.names.end(), spellings[host].begin(), spellings[host].end());
  order.names.insert(order.names.end(), unknown.begin(), unknown.end());
  if (!unknown.empty()) {
    order.warnings.push_back(
        fmt::format("the fabric lacks {}, which the ring therefore takes last", brief_hostlist(unknown)));
  }
  return order;
}

}  // namespace ringside::topology
