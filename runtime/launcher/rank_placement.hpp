#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"
#include "platform/topology/machine/nvml.hpp"
#include "platform/topology/placement/placement.hpp"
#include "platform/topology/placement/visible_gpus.hpp"
#include "runtime/launcher/allowed_cpus.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

/// A host as this process finds it. Looking starts no thread, and neither CUDA nor MPI.
struct Host {
  topology::Machine machine{};
  topology::NvmlAnswer nvml{};
  Masks masks{};
  /// The file that says where its devices are, if one does.
  std::string description{};
  std::vector<std::string> warnings{};
};

/// This host. Its devices are where `environment.machine_file` says, or else where a probe's saved file says if that
/// still fits. Finding NVLinks is slow, so without `with_links` that is done only if the job must choose among GPUs.
Host discover_host(const Environment& environment, bool with_links = false);

/// The machine in `file`, with every allowed CPU free; or this host if `file` is empty.
Host load_host(const std::string& file, const Environment& environment);

/// The GPUs that this process sees on that host.
topology::VisibleGpus visible_gpus(const Host& host, const Environment& environment);

struct RankPlacementOptions {
  topology::PlacementOptions placement{};
  /// False gives local rank i the i-th GPU, even if others are better connected.
  bool choose_gpus = true;
  /// False places the rank as if the host had no GPU.
  bool use_gpus = true;
};

/// The CPUs, memory node and GPUs that one rank gets on its host.
struct RankPlacement {
  AllowedCpus allowed{};
  topology::Placement placement{};
  /// The GPUs that it sees, as indices into `Machine::gpus`, in the order in which local ranks take them.
  std::vector<int> visible{};
  /// The entries of CUDA_VISIBLE_DEVICES that count.
  std::vector<std::string> listed{};
  /// True if those are fewer than the host's ranks because they are this rank's alone. It then takes the first.
  bool list_is_its_own = false;
  /// True if CUDA_VISIBLE_DEVICES left it without a GPU by mistake. The placement's first warning says how.
  bool visible_gpus_faulty = false;
  /// What must replace CUDA_VISIBLE_DEVICES before CUDA starts: on a host with a lost GPU, numbers may have shifted.
  std::optional<std::string> visible_by_uuid{};
};

/// Throws if the job needs a lost GPU.
RankPlacement choose_placement(const Host& host, const Environment& environment, const RankPlacementOptions& options);

constexpr int kMaxPlannedRanks = 512;

/// The placements that a job of this many ranks would get, if this process launched it on that host.
std::vector<RankPlacement> plan_placements(const Host& host, Environment environment, int ranks,
                                           const RankPlacementOptions& options, bool across_hosts = false);

/// Whether the kernel agreed to each part.
struct Binding {
  bool cpus = false;
  bool memory = false;
};

/// Binds this process's CPUs and memory. What the kernel refuses becomes a warning, and `placement` then says what
/// holds instead.
Binding bind_rank(topology::Placement& placement, bool strict_memory = false);

}  // namespace ringside::launcher
