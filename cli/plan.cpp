#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/fabric_options.hpp"
#include "cli/placement_options.hpp"
#include "collectives/planner/ring_order.hpp"
#include "collectives/planner/ring_plan.hpp"
#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/topology/fabric/host_choice.hpp"
#include "platform/topology/fabric/tiers.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct PlanOptions : PlacementOptions {
  std::optional<int> ranks;
  bool across_hosts = false;
  FabricOptions fabric;
  std::string hosts;
  bool explain = false;
  bool as_json = false;
  bool svg = false;
};

json rank_json(const topology::Machine& machine, const topology::Placement& placement) {
  const topology::Gpu gpu = placement.gpu ? machine.gpus[*placement.gpu] : topology::Gpu{};
  const std::string nic = placement.nic ? machine.nics[*placement.nic].name : "";
  return {{"gpu", placement.gpu},
          {"gpu_pci", gpu.at.pci ? json(gpu.at.pci->to_string()) : json()},
          {"gpu_uuid", gpu.uuid.empty() ? json() : json(gpu.uuid)},
          {"numa_node", placement.numa_node},
          {"cpus", placement.cpus.to_string()},
          {"nic", placement.nic},
          {"nic_name", nic.empty() ? json() : json(nic)},
          {"reasons", placement.reasons}};
}

/// Over the GPUs' links if each rank has a GPU of its own. Otherwise one ring, with no figures.
collectives::RingPlan rings_for(const topology::Machine& machine,
                                const std::vector<launcher::RankPlacement>& placements, bool across_hosts) {
  std::vector<int> gpus;
  std::vector<collectives::RankLocation> locations;
  for (const launcher::RankPlacement& placed : placements) {
    const auto& gpu = placed.placement.gpu;
    if (gpu && std::count(gpus.begin(), gpus.end(), *gpu) == 0) gpus.push_back(*gpu);
    locations.push_back(
        {.at = gpu ? machine.gpus[*gpu].at : topology::Attachment{.numa_node = placed.placement.numa_node}});
  }
  if (gpus.size() != placements.size()) return {.rings = {{.order = collectives::ring_order(locations)}}};
  collectives::RingPlan plan = collectives::plan_rings(machine, gpus, across_hosts);
  // The baseline chooses nothing: it takes the first GPUs, in their order.
  std::vector<int> first = placements.front().visible;
  if (!launcher::read_environment().visible_gpus) std::sort(first.begin(), first.end());
  first.resize(gpus.size());
  if (first != gpus)
    plan.rank_order_bandwidth = collectives::plan_rings(machine, first, across_hosts).rank_order_bandwidth;
  return plan;
}

std::string summary_of(const collectives::RingPlan& plan) {
  if (plan.bandwidth == 0) return "";
  return fmt::format(
      "Modelled bus bandwidth: {:.1f} GB/s over {}, against {:.1f} for one ring in rank order\nBottleneck: "
      "{}\n",
      plan.bandwidth, base::counted(plan.rings.size(), "ring"), plan.rank_order_bandwidth,
      base::printable(plan.bottleneck));
}

std::string text_of(const json& ranks, const collectives::RingPlan& plan, bool explain) {
  const auto shown = [](const json& value) {
    if (value.is_null()) return std::string("-");
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  base::Table table({"rank", "GPU", "address", "node", "cpus", "NIC"});
  std::string reasons;
  for (std::size_t index = 0; const json& rank : ranks) {
    table.add({std::to_string(index), shown(rank.at("gpu")), shown(rank.at("gpu_pci")), shown(rank.at("numa_node")),
               shown(rank.at("cpus")),
               rank.at("nic").is_null() || !rank.at("nic_name").is_null() ? shown(rank.at("nic_name"))
                                                                          : "NIC" + rank.at("nic").dump()});
    reasons += fmt::format("Rank {}: {}.\n", index++, fmt::join(rank.at("reasons").get<Arguments>(), "; "));
  }
  std::string text = table.to_string() + '\n';
  for (const collectives::RingPlan::Ring& ring : plan.rings) {
    text += fmt::format("Ring  {}{}{}\n", ring.nic_in ? fmt::format("NIC{} > ", *ring.nic_in) : "",
                        fmt::join(ring.order, " > "), ring.nic_out ? fmt::format(" > NIC{}", *ring.nic_out) : "");
  }
  return text + summary_of(plan) + (explain ? '\n' + reasons : "");
}

json rings_json(const collectives::RingPlan& plan) {
  const auto figure = [](double bandwidth) { return bandwidth > 0 ? json(bandwidth) : json(); };
  json fields{{"busbw", figure(plan.bandwidth)},
              {"single_ring_busbw", figure(plan.single_ring_bandwidth)},
              {"rank_order_busbw", figure(plan.rank_order_bandwidth)},
              {"bottleneck", plan.bottleneck.empty() ? json() : json(plan.bottleneck)}};
  for (const collectives::RingPlan::Ring& ring : plan.rings) {
    fields["rings"].push_back(ring.order);
    fields["ring_nics"].push_back({{"in", ring.nic_in}, {"out", ring.nic_out}});
  }
  return fields;
}

int plan_hosts(const FabricOptions& options, const std::string& list, bool as_json) {
  const topology::Fabric fabric = options.load();
  const std::vector<std::string> given = list.empty() ? fabric.names_of(fabric.available_hosts()) : hosts_in(list);
  if (given.empty())
    throw InputError(list.empty() ? "every host of the fabric is unavailable: give --hosts" : "--hosts names no host");
  topology::HostOrder order = topology::order_named_hosts(fabric, given);
  if (list.empty()) std::ranges::copy(topology::describe_unavailable(fabric), std::back_inserter(order.warnings));
  base::Table table({"the ring leaves", "planned", "as listed"});
  json crossings = json::array();
  for (const topology::Crossings& tier :
       topology::count_crossings(fabric, {fabric.find(order.names), fabric.find(given)})) {
    const std::string noun = topology::FabricLevel{tier.is_domain, tier.level}.noun();
    table.add({noun, std::to_string(tier.counts[0]), std::to_string(tier.counts[1])});
    crossings.push_back({{"level", noun}, {"planned", tier.counts[0]}, {"listed", tier.counts[1]}});
  }
  print_warnings(order.warnings);
  fmt::print(
      "{}",
      as_json
          ? base::json_text(
                {{"version", 1}, {"host_order", order.names}, {"crossings", crossings}, {"warnings", order.warnings}})
          : fmt::format("Hosts  {}\n\n{}", base::printable(fmt::format("{}", fmt::join(order.names, " > "))),
                        table.to_string()));
  return 0;
}

int show_plan(PlanOptions& options) {
  if (!options.fabric.file.empty() && (options.svg || options.ranks || !options.machine.empty()))
    throw InputError(
        "--fabric plans the order of hosts, and --machine, --ranks and --svg plan one host: run them apart");
  if (!options.fabric.file.empty()) return plan_hosts(options.fabric, options.hosts, options.as_json);
  if (options.ranks > launcher::kMaxPlannedRanks)
    throw InputError(fmt::format("a plan is for one host, with at most {} ranks", launcher::kMaxPlannedRanks));

  const launcher::Environment environment = launcher::read_environment();
  const launcher::Host host = launcher::load_host(options.machine, environment);
  if (host.machine.allowed_cpus.empty()) {
    throw InputError(
        fmt::format("{} does not say which CPUs the machine has, so no rank can be placed: use hwloc's XML, or a file "
                    "with CPU affinities",
                    options.machine));
  }
  const int visible =
      static_cast<int>(launcher::plan_placements(host, environment, 1, options.rank).front().visible.size());
  json rows = json::array();
  Arguments labels;
  Arguments warnings;
  const std::vector<launcher::RankPlacement> placements = launcher::plan_placements(
      host, environment, options.ranks.value_or(std::max(1, visible)), options.rank, options.across_hosts);
  for (const launcher::RankPlacement& placed : placements) {
    const topology::Placement& placement = placed.placement;
    rows.push_back(rank_json(host.machine, placement));
    labels.push_back(
        fmt::format("rank {}{}", labels.size(), placement.gpu ? fmt::format(", GPU{}", *placement.gpu) : ""));
    std::copy_if(
        placement.warnings.begin(), placement.warnings.end(), std::back_inserter(warnings),
        [&](const std::string& warning) { return std::count(warnings.begin(), warnings.end(), warning) == 0; });
  }
  if (visible > 0 && options.ranks > visible)
    warnings.push_back(fmt::format("there are more ranks than the {} visible GPUs, so some share one", visible));
  print_warnings(warnings);
  const collectives::RingPlan rings = rings_for(host.machine, placements, options.across_hosts);
  json plan = rings_json(rings);
  plan.update({{"version", 1}, {"visible_gpus", visible}, {"ranks", rows}, {"warnings", warnings}});
  const bool may_lack_links =
      !options.machine.empty() && placements.size() > 1 && rings.bandwidth > 0 && host.machine.gpu_links.empty();
  const char* caveat =
      may_lack_links ? "The description lists no NVLink. Many leave it out; 'ringside topo --json' records any.\n" : "";
  const std::string view = options.svg ? collectives::rings_svg(rings, labels, summary_of(rings))
                                       : text_of(rows, rings, options.explain) + caveat;
  fmt::print("{}", options.as_json ? base::json_text(plan) : view);
  return 0;
}

}  // namespace

void add_plan(CLI::App& root) {
  CLI::App& app = add_command(root, "plan", "Show where ranks would run, and their rings, without running anything",
                              "ringside plan --machine dgx.xml --ranks 8");
  PlanOptions& options = on_run(app, show_plan);
  add_integer(app, "-n,--ranks", 1, options.ranks, "How many ranks (default: one for each visible GPU)");
  options.add_to(app);
  app.add_flag("--explain", options.explain, "Give each rank's reasons too");
  app.add_flag("--across-hosts", options.across_hosts,
               "Plan this host as one of several, with rings that pass through its network cards");
  add_text(app, "--fabric", "FILE", options.fabric.file, "Show the order of hosts on this fabric instead");
  add_text(app, "--hosts", "LIST", options.hosts,
           "The job's hosts: a host list, or @FILE (default: all that are available)")
      ->needs("--fabric");
  options.fabric.add_to(app);
  app.add_flag("--json", options.as_json, "Print JSON");
  app.add_flag("--svg", options.svg, "Print a picture of the rings")->excludes("--json");
}

}  // namespace ringside::cli
