#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

/// Where a running process is.
struct ProcessState {
  int pid = 0;
  std::string name{};
  /// The CPUs that any of its threads may run on.
  topology::CpuSet cpus{};
  /// Its own pages, leaving out the files that it maps.
  std::map<int, std::uint64_t> bytes_by_node{};
  /// The GPUs that the driver lists it on, or else the one that `ringside exec` gave it.
  std::vector<topology::PciAddress> gpus{};
};

/// The processes that do a job's work: those below `pid`, itself included, except for launchers and shells that only
/// wait for their children. The driver is asked about the machine's GPUs.
std::vector<ProcessState> read_job(int pid, const topology::Machine& machine);

/// Reads `ProcessState::bytes_by_node` from the text of /proc/PID/numa_maps.
std::map<int, std::uint64_t> own_bytes_by_node(const std::string& numa_maps);

Findings check_process(const topology::Machine& machine, const ProcessState& process);

}  // namespace ringside::doctor
