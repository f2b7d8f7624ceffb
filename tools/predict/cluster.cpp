#include "tools/predict/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ringside/error.hpp>

#include "collectives/planner/ring_plan.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::predict {
namespace {

constexpr double kGigabyte = 1e9;

/// Few descriptions give the generation, but a GPU's name or the number of its NVLinks tells.
int generation_of(const topology::Machine& machine, int index) {
  const topology::Gpu& gpu = machine.gpus[index];
  if (gpu.generation > 0) return gpu.generation;
  for (const auto& [model, generation] :
       {std::pair("P100", 60), {"V100", 70}, {"A100", 80}, {"H100", 90}, {"H200", 90}, {"B200", 100}, {"B300", 100}}) {
    if (gpu.name.find(model) != std::string::npos) return generation;
  }
  int links = 0;
  for (const topology::GpuLink& link : machine.gpu_links)
    links += link.from == index || link.to == index ? link.count : 0;
  if (links >= 18) return 90;
  return links > 6 ? 80 : 70;
}

/// The wires are left out of the plan, so that one plan serves for any network.
topology::Machine without_wires(topology::Machine machine) {
  for (topology::Nic& nic : machine.nics) nic.bandwidth.reset();
  if (std::ranges::none_of(machine.nics, [](const topology::Nic& nic) { return nic.up; })) {
    for (const topology::Gpu& gpu : machine.gpus) machine.nics.push_back({.at = gpu.at, .rdma = true});
  }
  return machine;
}

HostLinks plan_host(const topology::Machine& machine, int count, bool across_hosts) {
  const topology::Machine unwired = without_wires(machine);
  std::vector<int> gpus =
      collectives::best_connected_first(unwired, topology::indices_below(machine.gpus.size()), count, across_hosts);
  gpus.resize(count);
  const collectives::RingPlan inside = collectives::plan_rings(unwired, gpus, false);
  const auto on_switches = std::ranges::count_if(machine.gpu_links, [&](const topology::GpuLink& link) {
    return !link.to && std::ranges::count(gpus, link.from) != 0;
  });
  HostLinks host{.generation = generation_of(machine, gpus.front()),
                 .over_nvlink = !inside.farthest,
                 .over_nvswitch = on_switches == count,
                 .inside = inside.bandwidth * kGigabyte,
                 .inside_bottleneck = inside.bottleneck};
  if (!across_hosts) return host;

  const collectives::RingPlan across = collectives::plan_rings(unwired, gpus, true);
  host.across = across.bandwidth * kGigabyte;
  host.across_bottleneck = across.bottleneck;
  std::set<int> cards;
  for (const collectives::RingPlan::Ring& ring : across.rings) cards.insert(ring.nic_out.value_or(-1));
  host.cards = static_cast<int>(cards.size());
  double rates = 0;
  for (const int card : cards) {
    const double rate = card >= 0 && card < std::ssize(machine.nics) ? machine.nics[card].bandwidth.value_or(0) : 0;
    if (rate <= 0) return host;
    rates += rate * kGigabyte;
  }
  host.card_rates = rates;
  return host;
}

}  // namespace

double Cluster::rate() const {
  if (network.rate) return *network.rate;
  if (host.card_rates) return *host.card_rates;
  throw InputError(
      fmt::format("the job spans {} hosts, and the speed of their network is not known: give --network", hosts));
}

double Cluster::latency() const {
  constexpr double kTcp = 30e-6;
  constexpr double kUnknownRdma = 12e-6;
  constexpr double kInfiniBand = 4e-6;
  if (network.latency) return *network.latency;
  if (host.generation == 0) return kTcp;
  return host.card_rates ? kInfiniBand : kUnknownRdma;
}

double Cluster::payload_share() const { return network.payload_share.value_or(host.generation == 0 ? 0.9 : 0.95); }

Cluster plan_cluster(const topology::Machine& machine, int gpus, std::optional<int> gpus_per_host) {
  if (gpus < 1 || gpus > Cluster::kMaxGpus)
    throw InputError(fmt::format("a prediction is for 1 to {} GPUs, not {}", Cluster::kMaxGpus, gpus));
  const int room = std::max(1, static_cast<int>(machine.gpus.size()));
  const int per_host = gpus_per_host.value_or(room);
  if (per_host < 1 || per_host > room)
    throw InputError(fmt::format("a host of this kind has room for {}, not {}", base::counted(room, "rank"), per_host));
  Cluster cluster{.gpus = gpus, .hosts = (gpus + per_host - 1) / per_host};
  std::vector<int> edges(cluster.hosts);
  for (const auto& [child, parent] : double_tree(cluster.hosts))
    cluster.tree_edges = std::max({cluster.tree_edges, ++edges[child], ++edges[parent]});
  if (machine.gpus.empty()) return cluster;

  // All hosts run as many rings as the poorest of them can.
  const int fewest = gpus / cluster.hosts;
  cluster.host = plan_host(machine, fewest, cluster.hosts > 1);
  if (gpus % cluster.hosts != 0) {
    const HostLinks fuller = plan_host(machine, fewest + 1, true);
    if (fuller.across < cluster.host.across) cluster.host = fuller;
  }
  return cluster;
}

std::vector<std::pair<int, int>> double_tree(int hosts) {
  // The second tree is the first mirrored, or moved by one, so that few hosts have children in both.
  const auto twin = [hosts](int place) { return hosts % 2 == 0 ? hosts - 1 - place : (place + 1) % hosts; };
  std::vector<std::pair<int, int>> edges;
  for (int place = 1; place < hosts; ++place) {
    const int lowest_bit = place & -place;
    const int above = (place - lowest_bit) | (lowest_bit << 1);
    const int parent = above < hosts ? above : place - lowest_bit;
    edges.emplace_back(place, parent);
    edges.emplace_back(twin(place), twin(parent));
  }
  return edges;
}

std::vector<Uplink> uplinks_of(const topology::Hierarchy& switches, std::size_t host_count,
                               const std::vector<int>& ring) {
  const int hosts = static_cast<int>(ring.size());
  const std::vector<std::pair<int, int>> tree = double_tree(hosts);
  std::set<Uplink> distinct;
  for (const topology::Tier& tier : topology::tiers_of(switches, host_count, ring)) {
    std::vector<Uplink> uplinks(hosts, {.level = tier.level});  // By the first place of each switch.
    std::vector<int> members(hosts);
    for (int place = 0; place < hosts; ++place) {
      ++members[tier.first[place]];
      if (tier.first[place] != tier.first[(place + 1) % hosts]) ++uplinks[tier.first[place]].ring_edges;
    }
    for (const auto& [child, parent] : tree) {
      if (tier.first[child] == tier.first[parent]) continue;
      ++uplinks[tier.first[child]].tree_edges;
      ++uplinks[tier.first[parent]].tree_edges;
    }
    for (int place = 0; place < hosts; ++place) {
      if (uplinks[place].ring_edges == 0 || tier.group[place] < 0) continue;
      uplinks[place].hosts = std::max(members[place], static_cast<int>(switches.hosts_below(tier.group[place]).size()));
      distinct.insert(uplinks[place]);
    }
  }
  return {distinct.begin(), distinct.end()};
}

std::vector<Uplink> uplinks_of_leaves(int hosts, int hosts_per_leaf) {
  if (hosts <= hosts_per_leaf) return {};
  topology::Hierarchy leaves{
      .groups = std::vector<topology::Hierarchy::Group>((hosts + hosts_per_leaf - 1) / hosts_per_leaf)};
  const int ports = static_cast<int>(leaves.groups.size()) * hosts_per_leaf;
  for (int host = 0; host < ports; ++host) leaves.groups[host / hosts_per_leaf].hosts.push_back(host);
  return uplinks_of(leaves, ports, topology::indices_below(hosts));
}

}  // namespace ringside::predict
