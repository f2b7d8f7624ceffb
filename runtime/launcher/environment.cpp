#include "runtime/launcher/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <ringside/error.hpp>

#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/processes.hpp"
#include "platform/topology/text.hpp"

namespace ringside {
namespace {

constexpr int kMostRanks = 1 << 24;
constexpr int kMostLocalRanks = 4096;

std::optional<std::string> text(const Variables& variables, const char* name) {
  const auto found = variables.find(name);
  return found == variables.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> number(const Variables& variables, const char* name) {
  const auto value = text(variables, name);
  if (!value || value->empty()) return std::nullopt;
  const auto parsed = parse_integer(trim(*value));
  if (!parsed || *parsed < 0 || *parsed > kMostRanks) {
    throw InputError(fmt::format("{}='{}' is not a whole number from 0 to {}", name, *value, kMostRanks));
  }
  return parsed;
}

/// Slurm packs the tasks on each node as "4(x2),3".
std::optional<int> slurm_local_size(const Variables& variables) {
  const auto packed = text(variables, "SLURM_STEP_TASKS_PER_NODE");
  if (!packed) return std::nullopt;
  int node = number(variables, "SLURM_NODEID").value_or(0);
  for (std::string_view run : split(*packed, ',')) {
    if (run.ends_with(')')) run.remove_suffix(1);
    const std::size_t bracket = run.find("(x");
    const auto tasks = parse_integer(run.substr(0, bracket));
    const auto nodes = bracket == std::string_view::npos ? 1 : parse_integer(run.substr(bracket + 2));
    if (!tasks || !nodes || *nodes < 1) break;
    if (node < *nodes) return tasks;
    node -= *nodes;
  }
  throw InputError(fmt::format("SLURM_STEP_TASKS_PER_NODE='{}' does not cover this node", *packed));
}

std::optional<CpuSet> slurm_cpus(const Variables& variables) {
  if (!text(variables, "SLURM_CPU_BIND_TYPE").value_or("").starts_with("mask_cpu")) return std::nullopt;
  const std::string masks = text(variables, "SLURM_CPU_BIND_LIST").value_or("");
  CpuSet all;
  for (const std::string_view mask : split(masks, ',')) {
    const auto cpus = CpuSet::parse_mask(mask);
    if (!cpus) return std::nullopt;
    all |= *cpus;
  }
  return all;
}

struct Launcher {
  const char* name;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
};

// Innermost first: under `srun torchrun`, every worker inherits one SLURM_LOCALID.
constexpr std::array kLaunchers{Launcher{"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
                                Launcher{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                         "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                                Launcher{"mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
                                Launcher{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""}};

void read_ranks(const Variables& variables, Environment& environment) {
  // From the outside in, so that an inner launcher replaces what it sets and keeps the rest.
  for (auto launcher = kLaunchers.rbegin(); launcher != kLaunchers.rend(); ++launcher) {
    const bool is_slurm = launcher == kLaunchers.rbegin();
    const auto local_rank = number(variables, launcher->local_rank);
    if (!local_rank) continue;
    const auto local_size = is_slurm ? slurm_local_size(variables) : number(variables, launcher->local_size);
    // A batch script has a SLURM_LOCALID too, though srun did not start it.
    if (is_slurm && !local_size && *local_rank == 0) continue;
    const int rank =
        number(variables, launcher->rank).value_or(environment.launcher.empty() ? *local_rank : environment.rank);
    const int world_size = number(variables, launcher->world_size).value_or(environment.world_size);
    // Wrapper scripts often copy the real launcher's numbers into torchrun's variables.
    const bool is_copy = launcher + 1 == kLaunchers.rend() && !environment.launcher.empty() &&
                         *local_rank == environment.local_rank && rank == environment.rank &&
                         world_size == environment.world_size;
    if (!is_copy) environment.launcher = launcher->name;
    environment.local_rank = *local_rank;
    environment.local_size = local_size.value_or(std::max(environment.local_size, *local_rank + 1));
    environment.rank = rank;
    environment.world_size = std::max({world_size, rank + 1, environment.local_size});
  }
  if (environment.local_rank >= environment.local_size || environment.local_size > kMostLocalRanks) {
    throw InputError(fmt::format("{}'s variables make this rank {} of {} on its host (at most {} are supported)",
                                 environment.launcher, environment.local_rank, environment.local_size,
                                 kMostLocalRanks));
  }
}

std::string setting(const Variables& variables, const char* name, const std::string& otherwise) {
  const std::string value = text(variables, name).value_or("");
  return value.empty() ? otherwise : value;
}

void read_meeting_point(const Variables& variables, Environment& environment) {
  const std::string slurm_hosts =
      setting(variables, environment.launcher == "srun" ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST", "");
  if (environment.world_size == environment.local_size) {
    environment.first_host = "127.0.0.1";
  } else if (!slurm_hosts.empty()) {
    const std::vector<std::string> hosts = expand_hostlist(slurm_hosts);
    if (!hosts.empty()) environment.first_host = hosts.front();
  } else {
    environment.first_host = host_in_uri(setting(variables, "OMPI_MCA_orte_hnp_uri", ""));
    environment.first_host_is_mpiruns = true;
  }
  // Two jobs on one host need two ports. These lie below the range that Linux hands out by itself.
  unsigned job = 0;
  for (const char* name : {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
    for (const char letter : setting(variables, name, "")) job = job * 31 + static_cast<unsigned char>(letter);
  }
  if (environment.world_size == 1) job += getpid();
  environment.meeting_port = job == 0 ? 29500 : 20000 + static_cast<int>(job % 10000);
}

constexpr const char* kRecord = "RINGSIDE_SEAT";

std::string identity(const Environment& environment) {
  return fmt::format("{} {} {}/{}", environment.launcher, environment.rank, environment.local_rank,
                     environment.local_size);
}

/// Removes what an outer `exec` had set, which would be stale under a launcher that its command has started.
/// Returns its record: the rank's identity, its grant, then its exports. Empty if there was none.
std::vector<std::string_view> undo_outer_exec(const Variables& inherited, Variables& variables) {
  if (!inherited.contains(kRecord)) return {};
  std::vector<std::string_view> record = split(inherited.at(kRecord), ';');
  variables.erase(kRecord);
  std::erase_if(variables, [&](const auto& variable) {
    const auto& [name, value] = variable;
    // torchrun sets these afresh, and may well set the same values.
    const bool is_torchruns = inherited.contains("TORCHELASTIC_RUN_ID") &&
                              (name.ends_with("RANK") || name.ends_with("WORLD_SIZE") || name.starts_with("MASTER_"));
    return !is_torchruns && std::count(record.begin(), record.end(), name + '=' + value) != 0;
  });
  if (record.size() < 2) record.clear();
  return record;
}

}  // namespace

Variables current_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const std::size_t equals = line.find('=');
    if (equals != std::string_view::npos) variables.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return variables;
}

Environment read_environment(Variables variables) {
  const auto has = [&](const char* name) { return variables.contains(name); };
  const Variables inherited = variables;
  const std::vector<std::string_view> outer = undo_outer_exec(inherited, variables);
  // Left over in a shell, these would give every rank of an MPI job one seat. torchrun would have set more.
  if ((has("OMPI_COMM_WORLD_LOCAL_RANK") || has("MPI_LOCALRANKID")) && !has("TORCHELASTIC_RUN_ID") &&
      !has("LOCAL_WORLD_SIZE")) {
    for (const char* name : {"RANK", "WORLD_SIZE", "LOCAL_RANK"}) variables.erase(name);
  }
  Environment environment;
  read_ranks(variables, environment);
  read_meeting_point(variables, environment);
  environment.has_mpi = has("OMPI_COMM_WORLD_SIZE") || has("PMIX_RANK") || has("PMI_RANK");
  if (environment.launcher == "mpirun") {
    environment.bound_by_launcher = has("OMPI_MCA_orte_bound_at_launch");
    environment.under_prrte = has("PRTE_LAUNCHED");
    environment.launched_program = setting(variables, "OMPI_COMMAND", "");
    environment.launched_arguments = setting(variables, "OMPI_ARGV", "");
    environment.cpus_chosen_by_user = has("OMPI_MCA_hwloc_base_cpu_set") || has("OMPI_MCA_hwloc_base_cpu_list") ||
                                      has("OMPI_MCA_orte_rankfile") || has("OMPI_MCA_rmaps_rank_file_path");
  }
  if (environment.launcher == "srun") environment.slurm_cpus = slurm_cpus(variables);
  environment.slurm_gpus = parse_integer(setting(variables, "SLURM_GPUS_ON_NODE", "")).value_or(0);
  if (!outer.empty() && outer[0] == identity(environment)) {
    variables = inherited;  // The same rank: all that was decided for it stands.
    environment.cpus_chosen_by_user = true;
  } else if (!outer.empty() && outer[0].ends_with("/1")) {
    environment.outer_grant = CpuSet::parse_list(outer[1]);
  }
  for (const char* name : {"OMP_PROC_BIND", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"}) {
    const std::string value = text(variables, name).value_or("");
    if (!value.empty() && value != "false" && value != "FALSE" && value != "disabled")
      environment.rebinding_variable = name;
  }
  environment.visible_gpus = text(variables, "CUDA_VISIBLE_DEVICES");
  environment.gpus_in_pci_order = text(variables, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  environment.nccl_host_id = text(variables, "NCCL_HOSTID").value_or("");
  environment.device = setting(variables, "RINGSIDE_DEVICE", "auto");
  environment.machine_file = setting(inherited, "RINGSIDE_MACHINE", "");
  environment.overrides = setting(variables, "RINGSIDE_OVERRIDE", "");
  environment.plain_output = !setting(variables, "NO_COLOR", "").empty() || text(variables, "TERM") == "dumb";
  environment.fabric_file = setting(variables, "RINGSIDE_FABRIC", "");
  if (setting(variables, "SLURM_TOPOLOGY_ADDR_PATTERN", ".").find('.') != std::string::npos)
    environment.switch_path = setting(variables, "SLURM_TOPOLOGY_ADDR", "");
  // By host, since home folders are often shared.
  environment.saved_machine_file =
      fmt::format("{}/ringside/machine-{}.json",
                  setting(variables, "XDG_CONFIG_HOME", setting(variables, "HOME", "") + "/.config"), this_host());
  environment.nccl_topology_file = setting(variables, "NCCL_TOPO_FILE", "");
  constexpr const char* kCloudTopology = "/var/run/nvidia-topologyd/virtualTopology.xml";
  if (environment.nccl_topology_file.empty() && access(kCloudTopology, F_OK) == 0)
    environment.nccl_topology_file = kCloudTopology;
  environment.variables = std::move(variables);
  return environment;
}

std::string host_in_uri(std::string_view uri) {
  constexpr std::string_view kScheme = "tcp://";
  const std::size_t scheme = uri.find(kScheme);
  if (scheme == std::string_view::npos) return {};
  uri.remove_prefix(scheme + kScheme.size());
  return std::string(uri.substr(0, uri.find_first_of(",:")));
}

Variables::value_type nesting_record(const Environment& environment, const CpuSet& grant, const Variables& exports) {
  // A second `exec` of the same rank has little to add to what the first recorded.
  if (const auto first = text(environment.variables, kRecord)) return {kRecord, *first};
  std::string record = identity(environment) + ';' + grant.to_string();
  for (const auto& [name, value] : exports) record += fmt::format(";{}={}", name, value);
  return {kRecord, record};
}

}  // namespace ringside
