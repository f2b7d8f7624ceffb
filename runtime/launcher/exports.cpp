#include "runtime/launcher/exports.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ringside {
namespace {

/// Ordinal LOCAL_RANK is then the rank's own GPU, as PyTorch scripts expect, and NCCL can still reach its peers.
void export_gpus(const Machine& machine, const Seat& seat, bool own_gpu_only, Variables& exports) {
  const int own = seat.placement.gpu.value_or(0);
  if (machine.gpus[own].at.pci) exports["RINGSIDE_GPU"] = machine.gpu_label(own);
  if (machine.gpus[own].vendor != Vendor::kNvidia) return;
  const std::vector<int> shown = own_gpu_only ? std::vector{own} : seat.visible;
  const bool by_uuid =
      std::all_of(shown.begin(), shown.end(), [&](int gpu) { return !machine.gpus[gpu].uuid.empty(); });
  std::vector<std::string> names;
  for (const int gpu : shown) {
    if (!machine.gpus[gpu].instance_uuids.empty()) return;  // Only the user knows which MIG instance is meant.
    const auto ordinal = std::count_if(machine.gpus.begin(), machine.gpus.begin() + gpu, [](const Gpu& other) {
      return other.accessible && other.vendor == Vendor::kNvidia;
    });
    names.push_back(by_uuid ? machine.gpus[gpu].uuid : std::to_string(ordinal));
  }
  exports["CUDA_VISIBLE_DEVICES"] = fmt::format("{}", fmt::join(names, ","));
  // Ordinals have been taken for PCI order, whether they are the user's or these.
  exports["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
}

std::string meeting_host(const Host& host, const Environment& environment) {
  if (!environment.first_host.empty() || !host.masks.daemon) return environment.first_host;
  return host.masks.daemon->mpirun_host;
}

}  // namespace

Variables exports_for(const Host& host, const Environment& environment, const Seat& seat, bool own_gpu_only) {
  const Machine& machine = host.machine;
  const Placement& placement = seat.placement;
  Variables exports{{"RANK", std::to_string(environment.rank)},
                    {"WORLD_SIZE", std::to_string(environment.world_size)},
                    {"LOCAL_RANK", std::to_string(environment.local_rank)},
                    {"LOCAL_WORLD_SIZE", std::to_string(environment.local_size)},
                    {"OMP_NUM_THREADS", std::to_string(std::max(1, machine.count_cores(placement.cpus)))},
                    {"MASTER_PORT", std::to_string(environment.meeting_port)}};
  if (const std::string address = meeting_host(host, environment); !address.empty()) exports["MASTER_ADDR"] = address;
  if (placement.gpu) export_gpus(machine, seat, own_gpu_only, exports);
  // The user's own ordinals mean what they meant without Ringside.
  if (environment.visible_gpus) exports.erase("CUDA_DEVICE_ORDER");
  if (placement.nic && !machine.nics[*placement.nic].name.empty()) {
    // Neither NCCL_IB_HCA nor UCX_NET_DEVICES: each library finds the nearest card itself, and needs the others to
    // reach ranks on other rails.
    exports["RINGSIDE_NIC"] = machine.nics[*placement.nic].name;
  }
  if (!host.description.empty()) exports["RINGSIDE_MACHINE"] = host.description;
  std::erase_if(exports, [&](const auto& entry) { return environment.variables.contains(entry.first); });
  exports.insert(nesting_record(environment, seat.grant.cpus, exports));
  // This stands for the user's own list, so it is not among what a nested `exec` undoes.
  if (seat.visible_by_uuid) exports["CUDA_VISIBLE_DEVICES"] = *seat.visible_by_uuid;
  return exports;
}

std::optional<std::string> meeting_warning(const Host& host, const Environment& environment) {
  if (environment.variables.contains("MASTER_ADDR")) return std::nullopt;
  const std::string advice = ": if the command needs it, set it to rank 0's host, or use 'ringside run'";
  if (meeting_host(host, environment).empty())
    return "MASTER_ADDR is not set, since the launcher does not say where rank 0 is" + advice;
  if (environment.rank == 0 && environment.first_host_is_mpiruns && host.masks.daemon && host.masks.daemon->is_remote)
    return "MASTER_ADDR names mpirun's host, but rank 0 is on another" + advice;
  return std::nullopt;
}

}  // namespace ringside
