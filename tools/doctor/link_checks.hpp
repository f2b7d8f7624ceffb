#pragma once

#include <set>

#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

/// What a running host can add about its links.
struct LiveLinks {
  /// The driver has listed the NVLinks, so a GPU that shows none has none.
  bool nvlinks_listed = false;
  /// The GPUs that were at work as their PCIe links were read, and so cannot have slowed them to save power.
  std::set<int> loaded_gpus{};
};

/// Whether it is part of a Grace superchip. Its PCIe link carries no data, and it needs the IOMMU.
bool is_on_superchip(const topology::Gpu& gpu);

/// A GPU's NVLinks or xGMI links, to other GPUs and to switches.
int count_gpu_links(const topology::Machine& machine, int gpu);

Findings check_pcie(const topology::Machine& machine, const LiveLinks& live);
Findings check_nvlinks(const topology::Machine& machine, bool virtual_machine, const LiveLinks& live);
Findings check_rdma_ports(const topology::Machine& machine);

constexpr const char* kMendPcie = "reseat the card, and check its slot, riser and firmware settings";
constexpr const char* kMendNvlinks =
    "see 'nvidia-smi nvlink --status', Fabric Manager's log and the Xids in dmesg; reset the GPU, then reseat it or "
    "its bridge";
constexpr const char* kMendPort =
    "see 'ibstat' or 'rdma link', and check the cable, the switch's port and the subnet manager";

}  // namespace ringside::doctor
