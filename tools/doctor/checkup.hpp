#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/launcher/rank_placement.hpp"
#include "tools/doctor/process_audit.hpp"

namespace ringside::doctor {

/// What `doctor` is to look at. With no process and no domain, that is the host.
struct CheckupRequest {
  /// Empty for this host.
  std::string machine_file{};
  std::string nccl_file{};
  std::string libvirt_file{};
  /// A known good host, to compare the one in `machine_file` with.
  std::string expected_file{};
  std::optional<int> pid{};
};

struct Checkup {
  /// The gravest first.
  Findings findings{};
  std::vector<ProcessState> processes{};
};

Checkup examine(const CheckupRequest& request);

/// This host's machine, with the NVLinks that it has now in place of those in a saved description.
topology::Machine live_machine(const launcher::Host& host);

/// Checks this host as a whole, and against a known good one. What is wrong only with this job, such as its cpuset,
/// is left out. `loaded_gpus` is as in `LiveLinks`.
Findings examine_against(const launcher::Host& host, const launcher::Environment& environment,
                         const topology::Machine& good, const std::set<int>& loaded_gpus);

}  // namespace ringside::doctor
