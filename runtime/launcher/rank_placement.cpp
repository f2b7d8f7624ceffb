#include "runtime/launcher/rank_placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include <ringside/error.hpp>

#include "collectives/planner/ring_plan.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/machine/discovery.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/overlay.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::launcher {
namespace {

void apply_description(Host& host, const std::string& file, bool asked_for) {
  const topology::Machine described = topology::read_machine(base::Source::load(file));
  if (const auto reason = topology::mismatch(host.machine, described)) {
    if (!asked_for) throw InputError(fmt::format("{} is not of this host as it now is: {}", file, *reason));
    host.warnings.push_back(fmt::format("{} may not describe this host: {}", file, *reason));
  }
  host.machine = topology::with_devices_of(host.machine, described);
  host.description = file;
}

/// Slurm's device cgroups can give each task its own GPUs, and hide the others' even from NVML.
bool gpus_withheld_between_ranks(const topology::NvmlAnswer& nvml, const Environment& environment) {
  std::size_t devices = nvml.lost.size();
  for (const topology::NvmlGpu& gpu : nvml.gpus) devices += std::max<std::size_t>(1, gpu.instance_uuids.size());
  return environment.local_size > 1 && static_cast<int>(devices) < environment.slurm_gpus;
}

void require_enough_gpus(const Host& host, const Environment& environment, const topology::VisibleGpus& visible) {
  if (!visible.cut_short || std::ssize(visible.gpus) >= environment.local_size) return;
  const std::string list = environment.visible_gpus ? " in CUDA_VISIBLE_DEVICES=" + *environment.visible_gpus : "";
  throw Error(fmt::format("{}, which leaves {}{} for {} on this host: choose other GPUs or fewer ranks, or reboot",
                          topology::describe_lost(host.nvml), base::counted(visible.gpus.size(), "usable GPU"), list,
                          base::counted(environment.local_size, "rank")));
}

/// Puts what the placement cannot know in front of its own reasons and warnings.
void add_context(const Host& host, const Environment& environment, const topology::VisibleGpus& visible,
                 RankPlacement& rank) {
  std::vector<std::string> reasons;
  if (!host.description.empty()) reasons.push_back("devices are where " + host.description + " says");
  if (rank.allowed.widened) {
    reasons.push_back(fmt::format("it started on CPUs {}, but the job has {}", host.masks.own.to_string(),
                                  rank.allowed.cpus.to_string()));
  }
  if (!rank.allowed.shared && !rank.allowed.in_doubt)
    reasons.push_back("it was started on CPUs " + rank.allowed.cpus.to_string() + " on purpose, and stays inside them");
  if (!environment.visible_gpus && !std::ranges::is_sorted(visible.gpus)) {
    reasons.emplace_back("the job takes the best-connected GPUs beside its CPUs, which are not the first ones");
  }
  if (environment.visible_gpus && !host.machine.gpus.empty()) {
    reasons.push_back(fmt::format("CUDA_VISIBLE_DEVICES={} leaves it {} to choose from", *environment.visible_gpus,
                                  base::counted(visible.gpus.size(), "GPU")));
  }
  rank.placement.reasons.insert(rank.placement.reasons.begin(), reasons.begin(), reasons.end());
  std::vector<std::string>& warnings = rank.placement.warnings;
  warnings.insert(warnings.begin(), visible.warnings.begin(), visible.warnings.end());
  warnings.insert(warnings.end(), host.warnings.begin(), host.warnings.end());
  if (rank.allowed.in_doubt) {
    warnings.emplace_back(
        "Open MPI 5 does not say whether this rank's CPUs are your choice or its own default, so the rank stays on "
        "them: if you chose none, add '--bind-to none' to mpirun, or use 'ringside run'");
  }
  if (!host.nvml.lost.empty()) warnings.push_back(topology::describe_lost(host.nvml) + ", and is left out");
  if (!visible.gpus.empty() && !host.nvml.gpus.empty() && gpus_withheld_between_ranks(host.nvml, environment)) {
    warnings.emplace_back(
        "Slurm withholds this host's ranks' GPUs from each other, so NCCL may fail with 'invalid device ordinal': ask "
        "for --gpus-per-node in place of --gpus-per-task or --gpu-bind, or add --gres-flags=allow-task-sharing");
  }
  for (const std::string& earlier : environment.placement_warnings) {
    if (std::ranges::count(warnings, earlier) == 0) warnings.push_back(earlier);
  }
}

std::vector<std::string> listed_gpus(const Environment& environment, const RankPlacement& rank,
                                     const topology::VisibleGpus& visible) {
  const std::string list = rank.visible_by_uuid.value_or(environment.visible_gpus.value_or(""));
  std::vector<std::string> entries;
  for (const std::string_view entry : base::words(list, ", ")) {
    if (visible.unresolved || entries.size() < visible.gpus.size()) entries.emplace_back(entry);
  }
  return entries;
}

/// Whether a short list was made for this rank, as by srun's --gpus-per-task or a wrapper script, and not for the job.
bool list_is_for_one_rank(const Host& host, const Environment& environment, int listed) {
  if (listed == 0 || listed >= environment.local_size) return false;
  if (environment.launcher == "srun") return environment.slurm_gpus == 0 || environment.slurm_gpus > listed;
  return host.masks.daemon && host.masks.daemon->visible_gpus != environment.visible_gpus &&
         environment.launcher != "torchrun";
}

/// Ranks that share their CPUs keep to the GPUs beside those, if there are enough.
std::vector<int> best_gpus_first(const topology::Machine& machine, std::vector<int> gpus,
                                 const Environment& environment, bool shared_cpus) {
  const auto in_reach = [&](int gpu) {
    return machine.cpus_beside(machine.gpus[gpu].at).intersects(machine.allowed_cpus);
  };
  const bool enough = shared_cpus && std::ranges::count_if(gpus, in_reach) >= environment.local_size;
  const auto end = enough ? std::stable_partition(gpus.begin(), gpus.end(), in_reach) : gpus.end();
  const std::vector<int> best = collectives::best_connected_first(machine, {gpus.begin(), end}, environment.local_size,
                                                                  environment.world_size > environment.local_size);
  std::ranges::copy(best, gpus.begin());
  return gpus;
}

/// For `count` local ranks from the environment's own, if they all started on the same CPUs and see the same GPUs.
std::vector<RankPlacement> choose_placements(const Host& host, const Environment& environment,
                                             const RankPlacementOptions& options, int count) {
  RankPlacement rank{.allowed = allowed_cpus(environment, host.masks, host.machine.cores)};
  topology::Machine machine = host.machine;
  machine.allowed_cpus = rank.allowed.cpus;
  topology::VisibleGpus visible = options.use_gpus ? visible_gpus(host, environment) : topology::VisibleGpus{};
  require_enough_gpus(host, environment, visible);
  if (!host.nvml.lost.empty() && !visible.by_uuid.empty()) rank.visible_by_uuid = visible.by_uuid;
  // A list from the user or the scheduler is taken in its own order.
  if (options.choose_gpus && !environment.visible_gpus)
    visible.gpus = best_gpus_first(machine, visible.gpus, environment, rank.allowed.shared);
  rank.visible = visible.gpus;
  rank.listed = listed_gpus(environment, rank, visible);
  rank.list_is_its_own = list_is_for_one_rank(host, environment, static_cast<int>(rank.listed.size()));
  const std::vector<int> candidates =
      rank.list_is_its_own && !visible.gpus.empty() ? std::vector{visible.gpus.front()} : visible.gpus;
  rank.visible_gpus_faulty = visible.gpus.empty() && !visible.warnings.empty();

  // By local rank, in turn.
  std::vector<topology::Placement> places;
  if (visible.unresolved) {
    places = {{.cpus = rank.allowed.cpus, .reasons = {"its GPU cannot be identified, so it is left unbound"}}};
  } else if (rank.allowed.shared && environment.visible_gpus && host.masks.daemon &&
             environment.visible_gpus == host.masks.daemon->visible_gpus) {
    places = topology::place_ranks(machine, environment.local_size, visible.gpus, options.placement);
  } else if (rank.allowed.shared) {
    places = topology::place_ranks_seeing(machine, environment.local_size, candidates, options.placement);
  } else if (candidates.empty()) {
    places = topology::place_ranks(machine, 1, {}, options.placement);
  } else {
    for (const int gpu : candidates) places.push_back(topology::place_ranks(machine, 1, {gpu}, options.placement)[0]);
  }
  std::vector<RankPlacement> ranks(count, rank);
  for (std::size_t local_rank = environment.local_rank; RankPlacement & one : ranks) {
    one.placement = places[local_rank++ % places.size()];
    add_context(host, environment, visible, one);
  }
  return ranks;
}

}  // namespace

Host discover_host(const Environment& environment, bool with_links) {
  const bool may_choose = !environment.visible_gpus && environment.world_size > 1;
  const int gpus_for_links = may_choose ? environment.local_size + 1 : INT_MAX;
  Host host{.machine = topology::discover_machine(), .nvml = topology::ask_nvml(with_links ? 0 : gpus_for_links)};
  topology::merge_nvml(host.machine, host.nvml);
  host.masks = {
      .cpuset = host.machine.allowed_cpus, .own = topology::current_cpus(), .daemon = find_daemon(environment)};
  std::error_code unreachable;
  if (!environment.machine_file.empty()) {
    apply_description(host, environment.machine_file, true);
  } else if (std::filesystem::exists(environment.saved_machine_file, unreachable)) {
    try {
      apply_description(host, environment.saved_machine_file, false);
    } catch (const InputError& error) {
      host.warnings.push_back(
          fmt::format("{}; it is ignored, so run 'ringside probe' again or delete it", error.what()));
    }
  }
  if (!host.nvml.lost.empty()) {
    // A description may still list the lost GPU.
    for (topology::Gpu& gpu : host.machine.gpus) gpu.accessible = gpu.accessible && gpu.driver_index >= 0;
  }
  return host;
}

Host load_host(const std::string& file, const Environment& environment) {
  if (file.empty()) return discover_host(environment, true);
  Host host{.machine = topology::read_machine(base::Source::load(file))};
  host.masks = {.cpuset = host.machine.allowed_cpus, .own = host.machine.allowed_cpus};
  return host;
}

topology::VisibleGpus visible_gpus(const Host& host, const Environment& environment) {
  std::vector<int> lost;
  lost.reserve(host.nvml.lost.size());
  for (const topology::LostGpu& gpu : host.nvml.lost) lost.push_back(gpu.ordinal);
  return topology::visible_gpus(host.machine, environment.visible_gpus, environment.gpus_in_pci_order, lost);
}

RankPlacement choose_placement(const Host& host, const Environment& environment, const RankPlacementOptions& options) {
  return choose_placements(host, environment, options, 1).front();
}

std::vector<RankPlacement> plan_placements(const Host& host, Environment environment, int ranks,
                                           const RankPlacementOptions& options, bool across_hosts) {
  Host launching = host;
  launching.masks.daemon = Daemon{.cpus = host.masks.own, .visible_gpus = environment.visible_gpus};
  const Environment rank{.launcher = "mpirun",
                         .world_size = across_hosts ? 2 * ranks : ranks,
                         .local_size = ranks,
                         .visible_gpus = std::move(environment.visible_gpus),
                         .gpus_in_pci_order = environment.gpus_in_pci_order};
  return choose_placements(launching, rank, options, ranks);
}

Binding bind_rank(topology::Placement& placement, bool strict_memory) {
  const auto cpu_refusal = topology::bind_cpus(placement.cpus);
  if (cpu_refusal)
    placement.warnings.push_back(fmt::format("cannot bind to CPUs {}: {}", placement.cpus.to_string(), *cpu_refusal));
  placement.cpus = topology::current_cpus();
  if (!placement.numa_node) return {!cpu_refusal, false};
  const auto refusal =
      strict_memory ? topology::bind_to_node(*placement.numa_node) : topology::prefer_node(*placement.numa_node);
  if (refusal) {
    placement.warnings.push_back(
        fmt::format("cannot set a memory policy for NUMA node {}: {}; pages will land beside the "
                    "CPU that first touches them",
                    *placement.numa_node, *refusal));
  }
  return {!cpu_refusal, !refusal};
}

}  // namespace ringside::launcher
