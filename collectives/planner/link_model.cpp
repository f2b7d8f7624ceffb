#include "collectives/planner/link_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ringside::collectives {
namespace {

using topology::Attachment;
using topology::Machine;
using topology::Relation;

/// PCIe 3 with 16 lanes, which is also what an unknown link is taken for.
constexpr double kPcie3 = 12;
constexpr double kPcie3Raw = 15.753846;

double pcie_rate(const Attachment& at) {
  // An idle GPU lowers its link's speed, so where the link's capacity is known only lost lanes count against it.
  const double raw = at.link_capacity ? *at.link_capacity * at.lane_share : at.link_bandwidth.value_or(kPcie3Raw);
  return std::max(0.01, std::round(raw / kPcie3Raw * kPcie3 * 100) / 100);
}

double gpu_rate(const topology::Gpu& gpu) {
  double measured = 0;
  for (const auto& [node, bandwidth] : gpu.measured_bandwidth) measured = std::max(measured, bandwidth);
  return measured > 0 ? measured : pcie_rate(gpu.at);
}

double socket_rate(const Machine& machine) {
  if (machine.cpu_vendor == "AuthenticAMD") return 16;
  if (machine.cpu_vendor == "POWER") return 32;
  if (machine.cpu_vendor != "GenuineIntel") return 6;
  if (machine.cpu_model >= 0xcf) return 40;   // Emerald Rapids.
  if (machine.cpu_model >= 0x8f) return 22;   // Sapphire Rapids.
  return machine.cpu_model >= 0x55 ? 10 : 6;  // Skylake, and those before it.
}

double rate_of_one_link(const topology::Gpu& gpu, int links) {
  const auto named = [&](const char* model) { return gpu.name.find(model) != std::string::npos; };
  if (links == 0) return 0;
  if (gpu.vendor == topology::Vendor::kAmd) return 36;
  if (gpu.generation >= 100 || named("B200") || named("B300")) return 40.1;
  if (gpu.generation == 60 || named("P100")) return 18;
  if (gpu.generation == 86) return 12;
  return gpu.generation == 90 || links == 18 ? 20.6 : 20;
}

}  // namespace

class LinkModel::Builder {
 public:
  Builder(const Machine& machine, LinkModel& model) : machine_(machine), model_(model) {
    // A switch's own link is seldom described. It is taken to be as fast as the fastest device below it.
    const auto widen = [&](const Attachment& at) {
      const double rate = pcie_rate({.link_bandwidth = at.link_capacity ? at.link_capacity : at.link_bandwidth});
      for (const std::string& part : at.path) fastest_below_[part] = std::max(fastest_below_[part], rate);
    };
    for (const topology::Gpu& gpu : machine.gpus) widen(gpu.at);
    for (const topology::Nic& nic : machine.nics) widen(nic.at);
  }

  Route between_gpus(int from, int to) {
    const double rate = std::min(model_.nvlink_rates_[from], model_.nvlink_rates_[to]);
    for (const topology::GpuLink& link : machine_.gpu_links) {
      if (link.from != std::min(from, to) || link.to != std::max(from, to)) continue;
      return {.hops = {{named(fmt::format("NVLink from GPU{} to GPU{}", from, to), link.count * rate), 1}}};
    }
    if (to_switches(from) > 0 && to_switches(to) > 0) {
      return {.hops = {{named(fmt::format("NVLink from GPU{} to the NVSwitches", from), to_switches(from)), 1},
                       {named(fmt::format("NVLink from the NVSwitches to GPU{}", to), to_switches(to)), 1}}};
    }
    return over_pcie(gpu_end(from), gpu_end(to), true);
  }

  std::vector<Route> with_network(int gpu, bool leaving) {
    const auto cost = [&](const topology::Nic& nic) {
      return std::pair(!nic.rdma, topology::relation(machine_.gpus[gpu].at, nic.at));
    };
    const auto nearest = topology::nearest_nic(machine_, machine_.gpus[gpu].at, 0);
    const char* direction = leaving ? "outward" : "inward";
    if (!nearest)
      return {{.hops = {{named(fmt::format("the network, {}", direction), kPcie3), 1}}, .relation = Relation::kSystem}};
    std::vector<Route> routes;
    for (int index = 0; index < std::ssize(machine_.nics); ++index) {
      const topology::Nic& nic = machine_.nics[index];
      if (!nic.up || cost(nic) != cost(machine_.nics[*nearest])) continue;
      const End card{fmt::format("NIC{}", index), nic.at, pcie_rate(nic.at)};
      Route& route =
          routes.emplace_back(leaving ? over_pcie(gpu_end(gpu), card, false) : over_pcie(card, gpu_end(gpu), false));
      if (nic.bandwidth)
        route.hops.emplace_back(named(fmt::format("the wire of {}, {}", card.name, direction), *nic.bandwidth), 1);
      route.nic = index;
    }
    return routes;
  }

 private:
  struct End {
    std::string name;
    Attachment at;
    double rate;
  };

  [[nodiscard]] End gpu_end(int gpu) const {
    return {fmt::format("GPU{}", gpu), machine_.gpus[gpu].at, gpu_rate(machine_.gpus[gpu])};
  }

  [[nodiscard]] double to_switches(int gpu) const {
    for (const topology::GpuLink& link : machine_.gpu_links) {
      if (link.from == gpu && !link.to) return link.count * model_.nvlink_rates_[gpu];
    }
    return 0;
  }

  /// The index of the link with this name, which is added if it is new.
  int named(const std::string& name, double bandwidth) {
    const auto [entry, is_new] = indices_.emplace(name, model_.links_.size());
    if (is_new) model_.links_.push_back({name, std::max(0.01, bandwidth)});
    return entry->second;
  }

  /// A device's socket, or what stands for it.
  [[nodiscard]] std::string side_of(const Attachment& at) const {
    for (std::size_t socket = 0; socket < machine_.sockets.size(); ++socket) {
      if (machine_.sockets[socket].intersects(at.cpus)) return fmt::format("socket {}", socket);
    }
    if (at.numa_node) return fmt::format("node {}", *at.numa_node);
    return at.cpus.empty() ? "" : "CPUs " + at.cpus.to_string();
  }

  Route over_pcie(const End& from, const End& to, bool between_gpus) {
    Route route{.relation = topology::relation(from.at, to.at)};
    const std::vector<std::string>& path = from.at.path;
    std::size_t shared = 0;  // How many bridges and switches both ends lie below.
    if (route.relation <= Relation::kHostBridge)
      shared = std::mismatch(path.begin(), path.end(), to.at.path.begin(), to.at.path.end()).first - path.begin();
    // Intel's processors split what one GPU sends to another into small packets.
    const double cost = between_gpus && shared < 2 && machine_.cpu_vendor == "GenuineIntel" ? 1.2 : 1;
    for (const End* end : {&from, &to}) {
      const char* direction = end == &from ? "upward" : "downward";
      route.hops.emplace_back(named(fmt::format("the PCIe link of {}, {}", end->name, direction), end->rate), cost);
      for (std::size_t level = shared; level < end->at.path.size(); ++level) {
        const std::string& part = end->at.path[level];
        // A host bridge has several root ports, and is taken to carry four links' worth.
        const std::string name =
            fmt::format("{} {}, {}", level == 0 ? "host bridge" : "the uplink of PCIe switch", part, direction);
        route.hops.emplace_back(named(name, fastest_below_[part] * (level == 0 ? 4 : 1)), cost);
      }
    }
    const std::string origin = side_of(from.at);
    const std::string target = side_of(to.at);
    if (origin != target && !origin.empty() && !target.empty()) {
      route.hops.emplace_back(
          named(fmt::format("the socket link from {} to {}", origin, target), socket_rate(machine_)), 1);
    }
    return route;
  }

  const Machine& machine_;
  LinkModel& model_;
  std::map<std::string, int> indices_;
  std::map<std::string, double> fastest_below_;
};

LinkModel::LinkModel(const Machine& machine) : gpus_(static_cast<int>(machine.gpus.size())) {
  for (int gpu = 0; gpu < gpus_; ++gpu) {
    int links = 0;
    for (const topology::GpuLink& link : machine.gpu_links)
      links += link.from == gpu || link.to == gpu ? link.count : 0;
    nvlink_rates_.push_back(rate_of_one_link(machine.gpus[gpu], links));
  }
  Builder builder(machine, *this);
  for (int from = 0; from <= gpus_; ++from) {
    for (int to = 0; to <= gpus_; ++to) {
      if (from == to) {
        routes_.emplace_back();
      } else if (from == network() || to == network()) {
        routes_.push_back(builder.with_network(std::min(from, to), to == network()));
      } else {
        routes_.push_back({builder.between_gpus(from, to)});
      }
    }
  }
}

}  // namespace ringside::collectives
