#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/cpu_set.hpp"
#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside {

/// The affinity masks that bear on which CPUs a rank may take.
struct Masks {
  /// The hard limit.
  CpuSet cpuset{};
  CpuSet own{};
  std::optional<Daemon> daemon{};
};

struct Grant {
  /// Never empty.
  CpuSet cpus{};
  /// True if they are for all of the host's ranks to divide; false if they are this rank's alone.
  bool shared = true;
  /// True if a launcher had confined the rank to fewer.
  bool widened = false;
  /// True if the rank keeps a binding only because it may be the user's.
  bool in_doubt = false;
};

/// A launcher's default binding is undone, and a deliberate one (taskset, a rank file) is kept. So is one that may be
/// either. `cores` are the machine's.
Grant granted_cpus(const Environment& environment, const Masks& masks, const std::vector<CpuSet>& cores = {});

}  // namespace ringside
