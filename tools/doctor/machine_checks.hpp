#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "platform/topology/machine/formats/nccl_xml.hpp"
#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"
#include "tools/doctor/link_checks.hpp"

namespace ringside::doctor {

/// What a running host can say about itself, and a description cannot.
struct HostSettings {
  bool virtual_machine = false;
  /// Empty if there is no limit, or the process is exempt.
  std::optional<std::uint64_t> lock_limit_bytes{};
  bool numa_balancing = false;
  /// Why the kernel refuses memory policies, if it does.
  std::optional<std::string> policy_refusal{};
  /// What is free in /dev/shm; empty if that has no limit.
  std::optional<std::uint64_t> shared_memory_bytes{};
};

HostSettings read_host_settings();

/// Checks the GPUs' localities, the cpuset, PCIe links, NVLinks and RDMA ports.
Findings check_machine(const topology::Machine& machine, bool virtual_machine, const LiveLinks& live = {});

Findings check_settings(const topology::Machine& machine, const HostSettings& settings);

/// Checks an NCCL topology file against itself, and against the machine if one is given.
Findings check_nccl_topology(const topology::NcclTopology& file, const std::string& name,
                             const topology::Machine* machine);

}  // namespace ringside::doctor
