#pragma once

// Every environment variable that Ringside reads is read here, but for those that a pattern of shards names.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "platform/topology/cpu_set.hpp"

namespace ringside {

using Variables = std::map<std::string, std::string>;

Variables current_variables();

/// What the launcher, the scheduler and the user have said about this process.
struct Environment {
  /// The variables themselves, less those that an outer `ringside exec` had set.
  Variables variables{};
  /// "mpirun", "mpiexec", "srun" or "torchrun"; empty for a process that was started on its own.
  std::string launcher{};
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_size = 1;
  /// Whether the launcher can start MPI.
  bool has_mpi = false;

  /// Where a job's ranks can meet, as PyTorch's do: rank 0's host if that can be told, and a port that is the job's
  /// own.
  std::string first_host{};
  /// Whether `first_host` is only mpirun's own host, where rank 0 usually is.
  bool first_host_is_mpiruns = false;
  int meeting_port = 0;

  /// The launcher bound this rank by a rule of its own, which knows nothing of GPUs.
  bool bound_by_launcher = false;
  /// Open MPI 5 started this rank, and does not say whether it bound it.
  bool under_prrte = false;
  /// The program that Open MPI started, without its folder, and its arguments. It may be a wrapper around this one.
  std::string launched_program{};
  std::string launched_arguments{};
  /// The user told the launcher exactly which CPUs to use, or `ringside exec` has placed this very rank.
  bool cpus_chosen_by_user = false;
  /// All the CPUs that Slurm bound this host's tasks to.
  std::optional<CpuSet> slurm_cpus{};
  /// How many GPUs Slurm gave this host's tasks together; 0 if it does not say.
  int slurm_gpus = 0;

  /// The CPUs of an outer `ringside exec` that had the host to itself, and whose command has started several ranks.
  std::optional<CpuSet> outer_grant{};
  /// A variable such as OMP_PROC_BIND, with which a library will bind threads again.
  std::string rebinding_variable{};

  /// CUDA_VISIBLE_DEVICES, and whether CUDA_DEVICE_ORDER is PCI_BUS_ID.
  std::optional<std::string> visible_gpus{};
  bool gpus_in_pci_order = false;
  /// NCCL_HOSTID. Ranks with different ones may share a GPU.
  std::string nccl_host_id{};
  /// RINGSIDE_DEVICE: "auto", "cpu" or "cuda".
  std::string device = "auto";
  /// RINGSIDE_MACHINE, and the place where `ringside probe` saves this host's description.
  std::string machine_file{};
  std::string saved_machine_file{};
  /// RINGSIDE_OVERRIDE, for `Overrides::parse`.
  std::string overrides{};
  /// NO_COLOR, or a dumb terminal: no escape codes.
  bool plain_output = false;
  /// RINGSIDE_FABRIC.
  std::string fabric_file{};
  /// The switches above this host and then its name, with dots between them; empty unless Slurm knows them.
  std::string switch_path{};
  /// NCCL_TOPO_FILE, or the file that NCCL tries without it.
  std::string nccl_topology_file{};
};

/// Throws if a variable is malformed.
Environment read_environment(Variables variables = current_variables());

/// The first address in one of Open MPI's contact strings, such as "2123431936.0;tcp://192.0.2.2,192.0.2.3:45325".
/// Empty if it has none.
std::string host_in_uri(std::string_view uri);

/// A variable from which a later `read_environment` can tell what `ringside exec` did.
Variables::value_type nesting_record(const Environment& environment, const CpuSet& grant, const Variables& exports);

}  // namespace ringside
