#include "runtime/launcher/exports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/loopback.hpp"
#include "runtime/launcher/nesting.hpp"

namespace ringside::launcher {
namespace {

/// The place of this rank's host among the job's, from 0: torchrun's GROUP_RANK. Slurm and `ringside run` say it. Under
/// a plain mpirun it follows from the rank's numbers if the hosts have equal shares, and otherwise from the number of
/// the host's daemon. Empty if nothing tells.
std::optional<int> host_number(const Environment& environment, const std::optional<Daemon>& daemon) {
  if (environment.host_number) return environment.host_number;
  const Variables& variables = environment.variables;
  // The host's share is then only a guess.
  if (variables.contains("LOCAL_RANK") && !variables.contains("LOCAL_WORLD_SIZE")) return std::nullopt;
  const int rank = environment.rank;
  const int daemons = daemon ? daemon->count : 0;
  const int hosts = environment.host_count.value_or(environment.world_size / environment.local_size);
  if (hosts * environment.local_size == environment.world_size && (daemons == 0 || hosts <= daemons)) {
    // Ranks fill one host after another, or are dealt out in turn. Some numbers fit both.
    const bool filled = rank % environment.local_size == environment.local_rank;
    const bool dealt = rank / hosts == environment.local_rank;
    const bool daemon_agrees = daemons == hosts && environment.daemon_number == rank % hosts;
    if (dealt && (!filled || environment.mapped_by_node || daemon_agrees)) return rank % hosts;
    if (filled) return rank / environment.local_size;
  }
  if (rank == environment.local_rank) return 0;
  if (!environment.daemon_number) return std::nullopt;
  // Daemons are numbered from mpirun's own host, which may have no rank.
  const int last = environment.host_count.value_or(environment.world_size) - 1;
  return std::min(*environment.daemon_number, last);
}

/// A rank that has been given GPUs of its own has no device LOCAL_RANK, so it is numbered as if it had its own host.
Variables rank_variables(const Host& host, const Environment& environment, bool on_its_own) {
  Variables numbers{{"LOCAL_RANK", std::to_string(on_its_own ? 0 : environment.local_rank)},
                    {"LOCAL_WORLD_SIZE", std::to_string(on_its_own ? 1 : environment.local_size)},
                    {"ROLE_NAME", "default"}};
  numbers["RANK"] = numbers["ROLE_RANK"] = std::to_string(environment.rank);
  numbers["WORLD_SIZE"] = numbers["ROLE_WORLD_SIZE"] = std::to_string(environment.world_size);
  const std::optional<int> group = on_its_own ? environment.rank : host_number(environment, host.masks.daemon);
  const std::optional<int> groups = on_its_own ? environment.world_size : environment.host_count;
  // Lightning reads NODE_RANK first.
  if (group) numbers["GROUP_RANK"] = numbers["NODE_RANK"] = std::to_string(*group);
  if (groups) numbers["GROUP_WORLD_SIZE"] = std::to_string(*groups);
  return numbers;
}

/// Lists GPUs so that device LOCAL_RANK is the rank's own, as PyTorch scripts expect, and NCCL still sees its peers.
Variables list_of_gpus(const topology::Machine& machine, const std::vector<int>& shown) {
  const bool by_uuid = std::ranges::all_of(shown, [&](int gpu) { return !machine.gpus[gpu].uuid.empty(); });
  std::vector<std::string> names;
  for (const int gpu : shown) {
    // Only the user knows which MIG instances are meant.
    if (shown.size() > 1 && !machine.gpus[gpu].instance_uuids.empty()) return {};
    const auto ordinal = std::count_if(
        machine.gpus.begin(), machine.gpus.begin() + gpu,
        [](const topology::Gpu& other) { return other.accessible && other.vendor == topology::Vendor::kNvidia; });
    names.push_back(by_uuid ? machine.gpus[gpu].uuid : std::to_string(ordinal));
  }
  return {{"CUDA_VISIBLE_DEVICES", fmt::format("{}", fmt::join(names, ","))}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}};
}

/// The user's or the scheduler's list keeps its entries, so that they mean what they meant without Ringside.
Variables gpu_variables(const topology::Machine& machine, const Environment& environment, const RankPlacement& rank,
                        bool own_gpu_only) {
  if (own_gpu_only && !rank.listed.empty()) {
    const std::size_t own = rank.list_is_its_own ? 0 : environment.local_rank % rank.listed.size();
    return {{"CUDA_VISIBLE_DEVICES", rank.listed[own]}};
  }
  if (rank.visible_by_uuid && !own_gpu_only) return {{"CUDA_VISIBLE_DEVICES", *rank.visible_by_uuid}};
  if (environment.visible_gpus || !rank.placement.gpu) return {};
  const int own = *rank.placement.gpu;
  if (machine.gpus[own].vendor == topology::Vendor::kNvidia)
    return list_of_gpus(machine, own_gpu_only ? std::vector{own} : rank.visible);
  if (own_gpu_only && rank.visible.size() > 1)
    throw InputError("--gpus own can hide only NVIDIA's GPUs: have the program take device LOCAL_RANK instead");
  return {};
}

/// If mpirun's own host has no rank, each host's number is one less than its daemon's, and rank 0 is with daemon 1.
std::optional<std::string> first_host_after_mpiruns(const Host& host, const Environment& environment) {
  const std::optional<Daemon>& daemon = host.masks.daemon;
  if (!daemon || daemon->hosts.size() < 2 || !environment.daemon_number) return std::nullopt;
  if (host_number(environment, daemon) != *environment.daemon_number - 1) return std::nullopt;
  return daemon->hosts[1];
}

std::string meeting_host(const Host& host, const Environment& environment) {
  if (const auto first = first_host_after_mpiruns(host, environment)) return *first;
  if (!environment.first_host.empty() || !host.masks.daemon) return environment.first_host;
  return host.masks.daemon->mpirun_host;
}

/// What is set only if the user has not chosen otherwise.
Variables defaults_for(const Host& host, const Environment& environment, const topology::Placement& placement) {
  Variables defaults{{"OMP_NUM_THREADS", std::to_string(std::max(1, host.machine.count_cores(placement.cpus)))},
                     {"MASTER_PORT", std::to_string(environment.meeting_port)}};
  if (const std::string address = meeting_host(host, environment); !address.empty()) defaults["MASTER_ADDR"] = address;
  std::erase_if(defaults, [&](const auto& entry) { return environment.variables.contains(entry.first); });
  return defaults;
}

}  // namespace

Variables exports_for(const Host& host, const Environment& environment, const RankPlacement& rank, bool own_gpu_only) {
  const topology::Machine& machine = host.machine;
  const topology::Placement& placement = rank.placement;
  Variables exports;
  if (!environment.variables.contains(kNestingRecord))
    exports = rank_variables(host, environment, rank.list_is_its_own && !own_gpu_only);
  // Those that are still set are the launcher's own.
  std::erase_if(exports, [&](const auto& entry) { return environment.variables.contains(entry.first); });
  exports.merge(defaults_for(host, environment, placement));
  exports.merge(gpu_variables(machine, environment, rank, own_gpu_only));
  // A lone command may be a launcher, of ranks on other hosts.
  if (environment.world_size > 1 || !environment.job.empty()) exports.merge(loopback_settings(environment));
  if (placement.gpu && machine.gpus[*placement.gpu].at.pci) exports["RINGSIDE_GPU"] = machine.gpu_label(*placement.gpu);
  if (placement.nic && !machine.nics[*placement.nic].name.empty()) {
    // Neither NCCL_IB_HCA nor UCX_NET_DEVICES: each library finds the nearest card itself, and needs the others to
    // reach ranks on other rails.
    exports["RINGSIDE_NIC"] = machine.nics[*placement.nic].name;
  }
  if (!host.description.empty()) exports["RINGSIDE_MACHINE"] = host.description;
  exports[kNestingRecord] = nesting_record(environment, rank.allowed.cpus, exports);
  // After the record, whose separators a sentence may hold.
  if (!placement.warnings.empty()) exports[kWarningsVariable] = fmt::to_string(fmt::join(placement.warnings, "\t"));
  return exports;
}

void export_variables(const Environment& environment, const Variables& exports) {
  for (const auto& [name, value] : current_variables()) {
    if (!environment.variables.contains(name)) base::set_variable(name, std::nullopt);
  }
  set_variables(environment.variables);
  set_variables(exports);
}

std::vector<std::string> export_warnings(const Host& host, const Environment& environment, const RankPlacement& rank,
                                         bool own_gpu_only) {
  std::vector<std::string> warnings;
  const std::size_t gpus = std::max(rank.visible.size(), rank.listed.size());
  if (!own_gpu_only && !rank.list_is_its_own && !environment.variables.contains(kNestingRecord) && gpus > 0 &&
      static_cast<std::size_t>(environment.local_rank) >= gpus) {
    warnings.push_back(
        fmt::format("{} share {}, so there is no device LOCAL_RANK={}: start fewer ranks, or use --gpus own",
                    base::counted(environment.local_size, "rank"), base::counted(gpus, "GPU"), environment.local_rank));
  }
  if (environment.variables.contains("MASTER_ADDR")) return warnings;
  const std::string advice = ": if the command needs it, set it to rank 0's host, or use 'ringside run'";
  if (meeting_host(host, environment).empty()) {
    warnings.push_back("MASTER_ADDR is not set, since the launcher does not say where rank 0 is" + advice);
  } else if (environment.rank == 0 && environment.first_host_is_mpiruns && host.masks.daemon &&
             host.masks.daemon->is_remote && !first_host_after_mpiruns(host, environment)) {
    warnings.push_back("MASTER_ADDR names mpirun's host, but rank 0 is on another" + advice);
  }
  return warnings;
}

}  // namespace ringside::launcher
