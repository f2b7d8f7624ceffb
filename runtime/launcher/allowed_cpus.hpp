#pragma once

#include <optional>
#include <vector>

#include "platform/topology/machine/cpu_set.hpp"
#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

/// The affinity masks that bear on which CPUs a rank may take.
struct Masks {
  /// The hard limit, and this process's own mask.
  topology::CpuSet cpuset{};
  topology::CpuSet own{};
  std::optional<Daemon> daemon{};
};

struct AllowedCpus {
  /// Never empty.
  topology::CpuSet cpus{};
  /// True if they are for all of the host's ranks to divide; false if they are this rank's alone.
  bool shared = true;
  /// True if a launcher had confined the rank to fewer.
  bool widened = false;
  /// True if the rank keeps a binding only because it may be the user's.
  bool in_doubt = false;
};

/// A launcher's default binding is undone, and a deliberate one (taskset, a rank file) is kept. So is one that may be
/// either. `cores` are the machine's.
AllowedCpus allowed_cpus(const Environment& environment, const Masks& masks,
                         const std::vector<topology::CpuSet>& cores = {});

}  // namespace ringside::launcher
