#include "runtime/launcher/exports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "runtime/launcher/host_number.hpp"
#include "runtime/launcher/loopback.hpp"
#include "runtime/launcher/nesting.hpp"

namespace ringside::launcher {
namespace {

Variables rank_variables(int rank, int ranks, int local_rank, int local_ranks, std::optional<int> host,
                         std::optional<int> hosts) {
  Variables numbers{{"RANK", std::to_string(rank)},
                    {"WORLD_SIZE", std::to_string(ranks)},
                    {"LOCAL_RANK", std::to_string(local_rank)},
                    {"LOCAL_WORLD_SIZE", std::to_string(local_ranks)},
                    {"ROLE_NAME", "default"},
                    {"ROLE_RANK", std::to_string(rank)},
                    {"ROLE_WORLD_SIZE", std::to_string(ranks)}};
  // Lightning reads NODE_RANK first.
  if (host) numbers["GROUP_RANK"] = numbers["NODE_RANK"] = std::to_string(*host);
  if (hosts) numbers["GROUP_WORLD_SIZE"] = std::to_string(*hosts);
  return numbers;
}

/// A rank that has been given GPUs of its own has no device LOCAL_RANK, so it is numbered as if it had its own host.
Variables rank_variables(const Host& host, const Environment& environment, bool on_its_own) {
  const int rank = environment.rank;
  const int ranks = environment.world_size;
  if (on_its_own) return rank_variables(rank, ranks, 0, 1, rank, ranks);
  return rank_variables(rank, ranks, environment.local_rank, environment.local_size,
                        host_number(environment, host.masks.daemon), environment.host_count);
}

/// Ordinal LOCAL_RANK is then the rank's own GPU, as PyTorch scripts expect, and NCCL can still reach its peers.
Variables list_of_gpus(const topology::Machine& machine, const std::vector<int>& shown) {
  const bool by_uuid =
      std::all_of(shown.begin(), shown.end(), [&](int gpu) { return !machine.gpus[gpu].uuid.empty(); });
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
Variables gpu_variables(const topology::Machine& machine, const Environment& environment, const RankPlacement& seat,
                        bool own_gpu_only) {
  if (own_gpu_only && !seat.listed.empty()) {
    const std::size_t own = seat.list_is_its_own ? 0 : environment.local_rank % seat.listed.size();
    return {{"CUDA_VISIBLE_DEVICES", seat.listed[own]}};
  }
  if (seat.visible_by_uuid && !own_gpu_only) return {{"CUDA_VISIBLE_DEVICES", *seat.visible_by_uuid}};
  if (environment.visible_gpus || !seat.placement.gpu) return {};
  const int own = *seat.placement.gpu;
  if (machine.gpus[own].vendor == topology::Vendor::kNvidia)
    return list_of_gpus(machine, own_gpu_only ? std::vector{own} : seat.visible);
  if (own_gpu_only && seat.visible.size() > 1)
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

Variables exports_for(const Host& host, const Environment& environment, const RankPlacement& seat, bool own_gpu_only) {
  const topology::Machine& machine = host.machine;
  const topology::Placement& placement = seat.placement;
  Variables exports;
  if (!environment.variables.contains(kNestingRecord))
    exports = rank_variables(host, environment, seat.list_is_its_own && !own_gpu_only);
  // Those that are still set are the launcher's own.
  std::erase_if(exports, [&](const auto& entry) { return environment.variables.contains(entry.first); });
  exports.merge(defaults_for(host, environment, placement));
  exports.merge(gpu_variables(machine, environment, seat, own_gpu_only));
  // A lone command may be a launcher, of ranks on other hosts.
  if (environment.world_size > 1 || !environment.job.empty()) exports.merge(loopback_settings(environment));
  if (placement.gpu && machine.gpus[*placement.gpu].at.pci) exports["RINGSIDE_GPU"] = machine.gpu_label(*placement.gpu);
  if (placement.nic && !machine.nics[*placement.nic].name.empty()) {
    // Neither NCCL_IB_HCA nor UCX_NET_DEVICES: each library finds the nearest card itself, and needs the others to
    // reach ranks on other rails.
    exports["RINGSIDE_NIC"] = machine.nics[*placement.nic].name;
  }
  if (!host.description.empty()) exports["RINGSIDE_MACHINE"] = host.description;
  exports[kNestingRecord] = nesting_record(environment, seat.allowed.cpus, exports);
  return exports;
}

std::vector<std::string> export_warnings(const Host& host, const Environment& environment, const RankPlacement& seat,
                                         bool own_gpu_only) {
  std::vector<std::string> warnings;
  const std::size_t gpus = std::max(seat.visible.size(), seat.listed.size());
  if (!own_gpu_only && !seat.list_is_its_own && !environment.variables.contains(kNestingRecord) && gpus > 0 &&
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
