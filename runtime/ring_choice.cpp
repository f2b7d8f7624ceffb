#include "runtime/ring_choice.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <numeric>

#include "collectives/planner/ring_order.hpp"
#include "collectives/planner/ring_plan.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/tiers.hpp"

namespace ringside {
namespace {

using nlohmann::json;
using Rings = std::vector<std::vector<int>>;

/// For each of these GPUs, all of them from the nearest over PCIe to the farthest, by the driver's indices.
std::map<int, std::vector<int>> nearest_over_pcie(const Machine& machine, const std::map<int, int>& gpu_by_index) {
  std::map<int, std::vector<int>> nearest;
  for (const auto& [index, gpu] : gpu_by_index) {
    std::multimap<Relation, int> by_distance;
    for (const auto& [other_index, other] : gpu_by_index)
      by_distance.emplace(relation(machine.gpus[gpu].at, machine.gpus[other].at), other_index);
    for (const auto& [distance, other_index] : by_distance) nearest[index].push_back(other_index);
  }
  return nearest;
}

/// The rings through `ranks`, which are one host's in their fallback order, and the same in NCCL's terms.
json plan_host(const Machine& machine, const std::vector<int>& ranks, const std::vector<json>& seats,
               bool across_hosts) {
  std::vector<int> gpus;
  std::map<int, int> gpu_by_index;
  for (const int rank : ranks) {
    const auto address = PciAddress::parse(seats[rank].at("gpu").get<std::string>());
    const auto gpu = address ? machine.find_gpu(*address) : std::nullopt;
    if (!gpu) return {{"rings", Rings{ranks}}};
    gpus.push_back(*gpu);
    gpu_by_index[seats[rank].at("index")] = *gpu;
  }
  const RingPlan plan = plan_rings(machine, gpus, across_hosts);
  Rings rings;
  Rings indices;
  for (const RingPlan::Ring& ring : plan.rings) {
    rings.emplace_back();
    indices.emplace_back();
    for (const int place : ring.order) {
      rings.back().push_back(ranks[place]);
      indices.back().push_back(seats[ranks[place]].at("index"));
    }
  }
  // NCCL has one name for all paths through a CPU that stay on its node.
  const std::string_view type =
      !plan.farthest ? "NVL" : name_of(plan.farthest == Relation::kNode ? Relation::kHostBridge : *plan.farthest);
  return {{"rings", rings},
          {"indices", indices},
          {"bandwidth", plan.bandwidth / static_cast<double>(rings.size())},
          {"type", type},
          {"nearest", nearest_over_pcie(machine, gpu_by_index)}};
}

}  // namespace

HostPlaces place_hosts(Group& group, const std::string& fabric_file, const std::string& switch_path) {
  const auto paths = group.exchange("ordering hosts", switch_path);
  HostPlaces own;
  if (group.rank() == 0) {
    std::vector<std::string> keys(group.size());
    for (int rank = 0; rank < group.size(); ++rank)
      keys[rank] = fabric_file.empty() ? paths[rank].get<std::string>() : group.host(rank);
    HostOrder order{.names = keys};
    if (fabric_file.empty()) {
      // Switches' names may have dots too. But however the paths divide, sorting keeps each prefix together.
      std::sort(order.names.begin(), order.names.end());
      std::rotate(order.names.begin(), std::find(order.names.begin(), order.names.end(), keys[0]), order.names.end());
    } else {
      order = order_named_hosts(load_fabric(fabric_file), keys);
    }
    std::map<std::string_view, int> place_of;
    for (const std::string& name : order.names) place_of.emplace(name, place_of.size());
    for (const std::string& key : keys) own.places.push_back(place_of.at(key));
    own.warnings = order.warnings;
    own.source = !fabric_file.empty() ? "fabric" : switch_path.empty() ? "ranks" : "slurm";
  }
  const json decided = group.exchange("ordering hosts", json::array({own.places, own.warnings, own.source})).front();
  return {decided[0], decided[1], decided[2]};
}

RingChoice choose_rings(Group& group, const std::string& host, int host_place, const Machine& machine,
                        const Placement& placement, bool on_gpus, RingMode mode) {
  const Gpu gpu = placement.gpu ? machine.gpus[*placement.gpu] : Gpu{.at = {.numa_node = placement.numa_node}};
  const auto seats = group.exchange("planning", {{"mode", mode},
                                                 {"host", host},
                                                 {"place", host_place},
                                                 {"node", gpu.at.numa_node.value_or(-1)},
                                                 {"path", gpu.at.path},
                                                 {"gpu", on_gpus && gpu.at.pci ? gpu.at.pci->to_string() : ""},
                                                 {"index", gpu.driver_index}});
  std::vector<RankLocation> locations;
  for (const json& seat : seats) {
    if (seat.at("mode") != seats[0].at("mode"))
      throw InputError(
          fmt::format("{} asks for other rings than rank 0", group.describe(static_cast<int>(locations.size()))));
    locations.push_back({.host = seat.at("host"),
                         .at = {.numa_node = seat.at("node").get<int>(), .path = seat.at("path")},
                         .host_place = seat.at("place")});
  }
  std::vector<int> order = ring_order(locations);
  std::vector<int> here;
  std::copy_if(order.begin(), order.end(), std::back_inserter(here),
               [&](int rank) { return locations[rank].host == host; });
  RingChoice choice{.mode = mode, .across_hosts = here.size() != order.size()};
  if (mode == RingMode::kRankOrder) std::iota(order.begin(), order.end(), 0);
  choice.rings = {order};
  choice.hosts.resize(order.size());
  std::map<std::string, int> places;
  for (const int rank : order) choice.hosts[rank] = places.emplace(locations[rank].host, places.size()).first->second;
  if (mode == RingMode::kRankOrder || !on_gpus) return choice;

  const auto plans = group.exchange(
      "planning", here.front() == group.rank() ? plan_host(machine, here, seats, choice.across_hosts) : json());
  std::erase_if(order, [&](int rank) { return plans[rank].is_null(); });
  std::size_t count = RingPlan::kMostRings;
  for (const int leader : order) count = std::min(count, plans[leader].at("rings").size());
  choice.rings.assign(count, {});
  for (const int leader : order) {
    for (std::size_t ring = 0; ring < count; ++ring) {
      for (const int rank : plans[leader].at("rings")[ring]) choice.rings[ring].push_back(rank);
    }
  }
  const json& own = plans[here.front()];
  if (!own.contains("indices")) return choice;
  choice.graph = {own.at("indices"), own.at("bandwidth"), own.at("type"), own.at("nearest")};
  choice.graph.rings.resize(count);
  return choice;
}

}  // namespace ringside
