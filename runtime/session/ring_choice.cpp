#include "runtime/session/ring_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "collectives/planner/ring_order.hpp"
#include "collectives/planner/ring_plan.hpp"
#include "platform/base/json.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/tiers.hpp"

namespace ringside::session {
namespace {

using nlohmann::json;
using Rings = std::vector<std::vector<int>>;

/// For each of these GPUs, all of them from the nearest over PCIe to the farthest, by the driver's indices.
std::map<int, std::vector<int>> nearest_over_pcie(const topology::Machine& machine,
                                                  const std::map<int, int>& gpu_by_index) {
  std::map<int, std::vector<int>> nearest;
  for (const auto& [index, gpu] : gpu_by_index) {
    std::multimap<topology::Relation, int> by_distance;
    for (const auto& [other_index, other] : gpu_by_index)
      by_distance.emplace(topology::relation(machine.gpus[gpu].at, machine.gpus[other].at), other_index);
    for (const auto& [distance, other_index] : by_distance) nearest[index].push_back(other_index);
  }
  return nearest;
}

/// The rings through `ranks`, which are one host's in their fallback order, and the same in NCCL's terms.
json plan_host(const topology::Machine& machine, const std::vector<int>& ranks, const std::vector<json>& sites,
               bool across_hosts) {
  std::vector<int> gpus;
  std::map<int, int> gpu_by_index;
  for (const int rank : ranks) {
    const auto address = topology::PciAddress::parse(sites[rank].at("gpu").get<std::string>());
    const auto gpu = address ? machine.find_gpu(*address) : std::nullopt;
    if (!gpu) return {{"rings", Rings{ranks}}};
    gpus.push_back(*gpu);
    gpu_by_index[sites[rank].at("index")] = *gpu;
  }
  const collectives::RingPlan plan = collectives::plan_rings(machine, gpus, across_hosts);
  Rings rings;
  Rings indices;
  for (const collectives::RingPlan::Ring& ring : plan.rings) {
    rings.emplace_back();
    indices.emplace_back();
    for (const int place : ring.order) {
      rings.back().push_back(ranks[place]);
      indices.back().push_back(sites[ranks[place]].at("index"));
    }
  }
  std::string_view type = plan.farthest ? topology::name_of(*plan.farthest) : "NVL";
  // NCCL has one name for all paths through a CPU that stay on its node.
  if (plan.farthest == topology::Relation::kNode) type = topology::name_of(topology::Relation::kHostBridge);
  return {{"rings", rings},
          {"indices", indices},
          {"bandwidth", plan.bandwidth / static_cast<double>(rings.size())},
          {"type", type},
          {"nearest", nearest_over_pcie(machine, gpu_by_index)}};
}

}  // namespace

HostPlaces place_hosts(collectives::ControlPlane& control, const std::string& fabric_file,
                       const std::string& switch_path) {
  const auto paths = control.exchange("ordering hosts", switch_path);
  HostPlaces own;
  if (control.rank() == 0) {
    std::vector<std::string> keys(control.size());
    for (int rank = 0; rank < control.size(); ++rank)
      keys[rank] = fabric_file.empty() ? paths[rank].get<std::string>() : control.host(rank);
    topology::HostOrder order{.names = keys};
    if (fabric_file.empty()) {
      // Switches' names may have dots too. But however the paths divide, sorting keeps each prefix together.
      std::sort(order.names.begin(), order.names.end());
      std::rotate(order.names.begin(), std::find(order.names.begin(), order.names.end(), keys[0]), order.names.end());
    } else {
      order = topology::order_named_hosts(topology::load_fabric(fabric_file), keys);
    }
    std::map<std::string_view, int> place_of;
    for (const std::string& name : order.names) place_of.emplace(name, place_of.size());
    for (const std::string& key : keys) own.places.push_back(place_of.at(key));
    own.warnings = order.warnings;
    own.source = switch_path.empty() ? "ranks" : "slurm";
    if (!fabric_file.empty()) own.source = "fabric";
  }
  const json decided = control.exchange("ordering hosts", json::array({own.places, own.warnings, own.source})).front();
  return {decided[0], decided[1], decided[2]};
}

collectives::RingChoice choose_rings(collectives::ControlPlane& control, const std::string& host, int host_place,
                                     const topology::Machine& machine, const topology::Placement& placement,
                                     bool on_gpus, RingMode mode) {
  const topology::Gpu gpu =
      placement.gpu ? machine.gpus[*placement.gpu] : topology::Gpu{.at = {.numa_node = placement.numa_node}};
  const auto sites = control.exchange("planning", {{"mode", mode},
                                                   {"host", host},
                                                   {"place", host_place},
                                                   {"node", gpu.at.numa_node.value_or(-1)},
                                                   {"path", gpu.at.path},
                                                   {"gpu", on_gpus && gpu.at.pci ? gpu.at.pci->to_string() : ""},
                                                   {"index", gpu.driver_index}});
  std::vector<collectives::RankLocation> locations;
  for (const json& site : sites) {
    if (site.at("mode") != sites[0].at("mode"))
      throw InputError(
          fmt::format("{} asks for other rings than rank 0", control.describe(static_cast<int>(locations.size()))));
    locations.push_back({.host = site.at("host"),
                         .at = {.numa_node = site.at("node").get<int>(), .path = site.at("path")},
                         .host_place = site.at("place")});
  }
  std::vector<int> order = collectives::ring_order(locations);
  std::vector<int> here;
  std::copy_if(order.begin(), order.end(), std::back_inserter(here),
               [&](int rank) { return locations[rank].host == host; });
  collectives::RingChoice choice{.mode = mode, .across_hosts = here.size() != order.size()};
  if (mode == RingMode::kRankOrder) std::iota(order.begin(), order.end(), 0);
  choice.rings = {order};
  choice.hosts.resize(order.size());
  std::map<std::string, int> places;
  for (const int rank : order) choice.hosts[rank] = places.emplace(locations[rank].host, places.size()).first->second;
  if (mode == RingMode::kRankOrder || !on_gpus) return choice;

  const auto plans = control.exchange(
      "planning", here.front() == control.rank() ? plan_host(machine, here, sites, choice.across_hosts) : json());
  std::erase_if(order, [&](int rank) { return plans[rank].is_null(); });
  std::size_t count = collectives::RingPlan::kMaxRings;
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

}  // namespace ringside::session
