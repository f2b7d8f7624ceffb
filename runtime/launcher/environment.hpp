#pragma once

// Interprets the variables through which launchers, schedulers and the user describe a rank. This folder works on a
// copy of the environment, so that a test can stand in for any launcher.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/base/output_file.hpp"
#include "platform/topology/machine/cpu_set.hpp"

namespace ringside::launcher {

using Variables = std::map<std::string, std::string>;

Variables current_variables();
/// Sets each of them in this process, as `base::set_variable` does.
void set_variables(const Variables& variables);
/// A variable's value, or `otherwise` if it is unset or empty.
std::string value_of(const Variables& variables, const char* name, const std::string& otherwise = "");

constexpr int kMaxRanks = 1 << 24;
constexpr int kMaxLocalRanks = 4096;

/// Only torchrun sets this, whereas anything may have set RANK and its like.
constexpr const char* kTorchrunsMark = "TORCHELASTIC_RUN_ID";
/// `ringside run` gives its ranks a name for the job, and if it may have several hosts, their names in order.
constexpr const char* kJobVariable = "RINGSIDE_JOB";
constexpr const char* kHostsVariable = "RINGSIDE_HOSTS";
/// `ringside exec` leaves its warnings about a rank's placement here, between tabs, for the rank's report.
constexpr const char* kWarningsVariable = "RINGSIDE_WARNINGS";

/// Whether this is RANK, or another of the variables in which PyTorch's launchers describe a rank.
bool is_rank_variable(std::string_view name);

/// What the launcher, the scheduler and the user have said about this process.
struct Environment {
  /// The variables themselves, less those that describe another job's rank or that an outer `ringside exec` set.
  Variables variables{};
  /// "mpirun", "mpiexec", "srun" or "torchrun"; empty for a process that was started on its own.
  std::string launcher{};
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_size = 1;
  /// Whether the launcher can start MPI.
  bool has_mpi = false;
  /// This host's place among the job's, and how many those are, if the launcher says.
  std::optional<int> host_number{};
  std::optional<int> host_count{};
  /// Open MPI's number for this host's daemon, where mpirun itself is 0, and whether it deals ranks to hosts in turn.
  std::optional<int> daemon_number{};
  bool mapped_by_node = false;
  /// RINGSIDE_JOB.
  std::string job{};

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
  /// What that `exec` warned of. The rank cannot see for itself that others share the CPUs that it was given.
  std::vector<std::string> placement_warnings{};
  /// All the CPUs that Slurm bound this host's tasks to.
  std::optional<topology::CpuSet> slurm_cpus{};
  /// How many GPUs Slurm gave this host's tasks together; 0 if it does not say.
  int slurm_gpus = 0;

  /// The CPUs of an outer `ringside exec` that had the host to itself, and whose command has started several ranks.
  std::optional<topology::CpuSet> outer_cpus{};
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

/// `at_launch` are the variables that the launcher had itself, if they can be seen. A rank's that are among them are
/// stale. Throws if a variable is malformed.
Environment read_environment(Variables variables, const std::optional<Variables>& at_launch = std::nullopt);
/// Reads this process's own variables.
Environment read_environment();

/// MASTER_ADDR, or empty if the job has only this host. Throws if it has others, and that is not set.
std::string leaders_host(const Environment& environment);

/// The machine file and the fabric file that this process's variables name, for `check_outputs`.
std::vector<base::NamedPath> described_inputs();

/// The launcher that has started this process as one of several ranks, if one has. RANK and its like, which may only be
/// left over in a shell, do not count.
std::optional<std::string> launcher_of_several_ranks();

/// The first address in one of Open MPI's contact strings, such as "2123431936.0;tcp://192.0.2.2,192.0.2.3:45325".
/// Empty if it has none.
std::string host_in_uri(std::string_view uri);

}  // namespace ringside::launcher
