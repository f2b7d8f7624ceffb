#include "runtime/launcher/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <ringside/error.hpp>

#include "platform/base/environment.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "runtime/launcher/nesting.hpp"

namespace ringside::launcher {
namespace {

std::optional<std::string> find_value(const Variables& variables, const char* name) {
  const auto found = variables.find(name);
  return found == variables.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> number(const Variables& variables, const char* name) {
  const auto value = find_value(variables, name);
  if (!value || value->empty()) return std::nullopt;
  const auto parsed = base::parse_integer(base::trim(*value));
  if (!parsed || *parsed < 0 || *parsed > kMaxRanks) {
    throw InputError(fmt::format("{}='{}' is not a whole number from 0 to {}", name, *value, kMaxRanks));
  }
  return parsed;
}

/// Slurm packs the tasks on each node as "4(x2),3".
std::optional<int> slurm_local_size(const Variables& variables) {
  const auto packed = find_value(variables, "SLURM_STEP_TASKS_PER_NODE");
  if (!packed) return std::nullopt;
  int node = number(variables, "SLURM_NODEID").value_or(0);
  for (std::string_view run : base::split(*packed, ',')) {
    if (run.ends_with(')')) run.remove_suffix(1);
    const std::size_t bracket = run.find("(x");
    const auto tasks = base::parse_integer(run.substr(0, bracket));
    const auto nodes = bracket == std::string_view::npos ? 1 : base::parse_integer(run.substr(bracket + 2));
    if (!tasks || !nodes || *nodes < 1) break;
    if (node < *nodes) return tasks;
    node -= *nodes;
  }
  throw InputError(fmt::format("SLURM_STEP_TASKS_PER_NODE='{}' does not cover this node", *packed));
}

std::optional<topology::CpuSet> slurm_cpus(const Variables& variables) {
  if (!value_of(variables, "SLURM_CPU_BIND_TYPE").starts_with("mask_cpu")) return std::nullopt;
  const std::string masks = value_of(variables, "SLURM_CPU_BIND_LIST");
  topology::CpuSet all;
  for (const std::string_view mask : base::split(masks, ',')) {
    const auto cpus = topology::CpuSet::parse_mask(mask);
    if (!cpus) return std::nullopt;
    all |= *cpus;
  }
  return all;
}

/// Takes the rank's numbers from a launcher that has set a local rank. Any that it lacks stay as an outer launcher's.
void read_launcher(const Variables& variables, const char* launcher, const char* rank_name, const char* size_name,
                   std::optional<int> local_rank, std::optional<int> local_size, Environment& environment) {
  if (!local_rank) return;
  environment.rank =
      number(variables, rank_name).value_or(environment.launcher.empty() ? *local_rank : environment.rank);
  environment.launcher = launcher;
  environment.local_rank = *local_rank;
  environment.local_size = local_size.value_or(std::max(environment.local_size, *local_rank + 1));
  const int world_size = number(variables, size_name).value_or(environment.world_size);
  environment.world_size = std::max({world_size, environment.rank + 1, environment.local_size});
  environment.host_count = local_size == environment.world_size ? std::optional(1) : std::nullopt;
}

/// Reads them from the outside in, since mpirun starts its daemons through srun.
void read_outer_launchers(const Variables& variables, Environment& environment) {
  if (const auto local_rank = number(variables, "SLURM_LOCALID")) {
    const auto local_size = slurm_local_size(variables);
    // A batch script has a SLURM_LOCALID too, though srun did not start it.
    if (local_size || *local_rank != 0)
      read_launcher(variables, "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", local_rank, local_size, environment);
  }
  read_launcher(variables, "mpiexec", "PMI_RANK", "PMI_SIZE", number(variables, "MPI_LOCALRANKID"),
                number(variables, "MPI_LOCALNRANKS"), environment);
  read_launcher(variables, "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                number(variables, "OMPI_COMM_WORLD_LOCAL_RANK"), number(variables, "OMPI_COMM_WORLD_LOCAL_SIZE"),
                environment);
}

bool same_in_both(const Variables& some, const Variables& others, std::initializer_list<const char*> names) {
  return std::ranges::all_of(names,
                             [&](const char* name) { return find_value(some, name) == find_value(others, name); });
}

/// Whether RANK and its like come from a launcher inside `outer`, as under `srun torchrun`. If not, they are left over
/// from another job, or are a wrapper script's copies.
bool has_inner_launcher(const Variables& variables, const std::optional<Variables>& at_launch,
                        const Environment& outer) {
  // Kubeflow, or a user by hand, starts one process on each host with no LOCAL_RANK.
  const bool one_on_each_host =
      variables.contains("WORLD_SIZE") && (variables.contains("RANK") || variables.contains("NODE_RANK"));
  if (outer.launcher.empty()) return variables.contains("LOCAL_RANK") || one_on_each_host;
  if (!variables.contains("LOCAL_RANK")) return false;
  if (at_launch && same_in_both(variables, *at_launch,
                                {"RANK", "WORLD_SIZE", "LOCAL_RANK", kTorchrunsMark, "TORCHELASTIC_ERROR_FILE"}))
    return false;
  if (variables.contains(kTorchrunsMark)) return true;
  // Another launcher, such as DeepSpeed's, is started once on each host and makes a larger job.
  return at_launch && outer.local_size == 1 &&
         base::parse_integer(value_of(variables, "WORLD_SIZE")) > outer.world_size;
}

void read_ranks(Variables& variables, const std::optional<Variables>& at_launch, Environment& environment) {
  if (at_launch && at_launch->contains("OMPI_COMM_WORLD_RANK") &&
      same_in_both(variables, *at_launch, {"OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE"}))
    std::erase_if(variables, [](const auto& variable) { return variable.first.starts_with("OMPI_COMM_WORLD_"); });
  read_outer_launchers(variables, environment);
  if (has_inner_launcher(variables, at_launch, environment)) {
    read_launcher(variables, "torchrun", "RANK", "WORLD_SIZE", number(variables, "LOCAL_RANK").value_or(0),
                  number(variables, "LOCAL_WORLD_SIZE"), environment);
  } else {
    // An address that came with another job's rank is that job's too.
    if (variables.contains("RANK") && environment.host_count == 1 && environment.world_size > 1)
      variables.erase("MASTER_ADDR");
    std::erase_if(variables, [](const auto& variable) { return is_rank_variable(variable.first); });
  }
  if (environment.world_size == 1) environment.host_count = 1;
  if (environment.local_rank >= environment.local_size || environment.local_size > kMaxLocalRanks) {
    throw InputError(fmt::format("{}'s variables make this rank {} of {} on its host (at most {} are supported)",
                                 environment.launcher, environment.local_rank, environment.local_size, kMaxLocalRanks));
  }
}

void read_hosts(const Variables& variables, Environment& environment) {
  if (environment.host_count == 1) {
    environment.host_number = 0;
  } else if (environment.launcher == "srun") {
    environment.host_number = number(variables, "SLURM_NODEID");
    environment.host_count = number(variables, "SLURM_STEP_NUM_NODES");
  } else if (environment.launcher == "torchrun") {
    environment.host_number = base::parse_integer(value_of(variables, "GROUP_RANK", value_of(variables, "NODE_RANK")));
  } else if (environment.launcher == "mpirun") {
    const std::string list = value_of(variables, kHostsVariable);
    const std::vector<std::string_view> hosts = base::words(list, ",");
    if (const auto own = std::ranges::find(hosts, base::this_host()); own != hosts.end()) {
      environment.host_number = own - hosts.begin();
      environment.host_count = hosts.size();
      return;
    }
    environment.host_count = number(variables, "OMPI_MCA_orte_num_nodes");
    // "JOB.NUMBER;ADDRESS".
    const std::string server = value_of(variables, "PMIX_SERVER_URI2");
    environment.daemon_number = base::parse_integer(base::split(base::split(server, ';').front(), '.').back());
    environment.mapped_by_node = value_of(variables, "OMPI_MCA_rmaps_base_mapping_policy").starts_with("node");
  }
}

void read_meeting_point(const Variables& variables, Environment& environment) {
  const std::string slurm_hosts =
      value_of(variables, environment.launcher == "srun" ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST");
  if (environment.world_size == environment.local_size) {
    environment.first_host = "127.0.0.1";
  } else if (!slurm_hosts.empty()) {
    const std::vector<std::string> hosts = topology::expand_hostlist(slurm_hosts);
    if (!hosts.empty()) environment.first_host = hosts.front();
  } else {
    environment.first_host = host_in_uri(value_of(variables, "OMPI_MCA_orte_hnp_uri"));
    environment.first_host_is_mpiruns = true;
  }
  // Two jobs on one host need two ports. These lie below the range that Linux hands out by itself.
  unsigned job = 0;
  for (const char* name : {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
    for (const char letter : value_of(variables, name)) job = job * 31 + static_cast<unsigned char>(letter);
  }
  if (environment.world_size == 1) job += getpid();
  environment.meeting_port = job == 0 ? 29500 : 20000 + static_cast<int>(job % 10000);
}

/// The variables of the MPI daemon above this process, or else those with which srun started its task.
std::optional<Variables> variables_at_launch(const Variables& variables) {
  const bool from_mpi = variables.contains("OMPI_COMM_WORLD_RANK") || variables.contains("MPI_LOCALRANKID");
  std::optional<int> process = from_mpi ? base::mpi_daemon_above() : std::nullopt;
  if (!process && variables.contains("SLURM_STEP_ID"))
    process = base::parse_integer(value_of(variables, "SLURM_TASK_PID"));
  Variables found = process ? base::process_variables(*process) : Variables{};
  return found.empty() ? std::nullopt : std::optional(std::move(found));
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

void set_variables(const Variables& variables) {
  for (const auto& [name, value] : variables) base::set_variable(name, value);
}

std::string value_of(const Variables& variables, const char* name, const std::string& otherwise) {
  const std::string value = find_value(variables, name).value_or("");
  return value.empty() ? otherwise : value;
}

bool is_rank_variable(std::string_view name) {
  constexpr std::array<std::string_view, 10> kNames{"RANK",       "WORLD_SIZE",       "LOCAL_RANK", "LOCAL_WORLD_SIZE",
                                                    "GROUP_RANK", "GROUP_WORLD_SIZE", "ROLE_RANK",  "ROLE_WORLD_SIZE",
                                                    "NODE_RANK",  "ROLE_NAME"};
  return name.starts_with("TORCHELASTIC_") || std::ranges::count(kNames, name) != 0;
}

Environment read_environment(Variables variables, const std::optional<Variables>& at_launch) {
  const auto has = [&](const char* name) { return variables.contains(name); };
  const Variables inherited = variables;
  const std::optional<OuterExec> outer = undo_outer_exec(variables);
  for (const char* name : {"RINGSIDE_GPU", "RINGSIDE_NIC", kWarningsVariable}) variables.erase(name);
  Environment environment;
  read_ranks(variables, at_launch, environment);
  read_hosts(variables, environment);
  read_meeting_point(variables, environment);
  environment.has_mpi = has("OMPI_COMM_WORLD_SIZE") || has("PMIX_RANK") || has("PMI_RANK");
  if (environment.launcher == "mpirun") {
    environment.bound_by_launcher = has("OMPI_MCA_orte_bound_at_launch");
    environment.under_prrte = has("PRTE_LAUNCHED");
    environment.launched_program = value_of(variables, "OMPI_COMMAND");
    environment.launched_arguments = value_of(variables, "OMPI_ARGV");
    environment.cpus_chosen_by_user = has("OMPI_MCA_hwloc_base_cpu_set") || has("OMPI_MCA_hwloc_base_cpu_list") ||
                                      has("OMPI_MCA_orte_rankfile") || has("OMPI_MCA_rmaps_rank_file_path");
  }
  if (environment.launcher == "srun") environment.slurm_cpus = slurm_cpus(variables);
  environment.slurm_gpus = base::parse_integer(value_of(variables, "SLURM_GPUS_ON_NODE")).value_or(0);
  if (outer && outer->placed(environment)) {
    variables = inherited;  // All that was decided for it stands.
    environment.cpus_chosen_by_user = true;
    const std::string warnings = value_of(variables, kWarningsVariable);
    for (const std::string_view warning : base::words(warnings, "\t"))
      environment.placement_warnings.emplace_back(warning);
  } else if (outer) {
    environment.outer_cpus = outer->cpus_if_alone();
  }
  environment.job = value_of(variables, kJobVariable);
  for (const char* name : {"OMP_PROC_BIND", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"}) {
    const std::string value = value_of(variables, name);
    if (!value.empty() && value != "false" && value != "FALSE" && value != "disabled")
      environment.rebinding_variable = name;
  }
  environment.visible_gpus = find_value(variables, "CUDA_VISIBLE_DEVICES");
  environment.gpus_in_pci_order = find_value(variables, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  environment.nccl_host_id = value_of(variables, "NCCL_HOSTID");
  environment.device = value_of(variables, "RINGSIDE_DEVICE", "auto");
  environment.machine_file = value_of(inherited, "RINGSIDE_MACHINE");
  environment.overrides = value_of(variables, "RINGSIDE_OVERRIDE");
  environment.plain_output = !value_of(variables, "NO_COLOR").empty() || find_value(variables, "TERM") == "dumb";
  environment.fabric_file = value_of(variables, "RINGSIDE_FABRIC");
  if (value_of(variables, "SLURM_TOPOLOGY_ADDR_PATTERN", ".").find('.') != std::string::npos)
    environment.switch_path = value_of(variables, "SLURM_TOPOLOGY_ADDR");
  // By host, since home folders are often shared.
  environment.saved_machine_file =
      fmt::format("{}/ringside/machine-{}.json",
                  value_of(variables, "XDG_CONFIG_HOME", value_of(variables, "HOME") + "/.config"), base::this_host());
  environment.nccl_topology_file = value_of(variables, "NCCL_TOPO_FILE");
  constexpr const char* kCloudTopology = "/var/run/nvidia-topologyd/virtualTopology.xml";
  if (environment.nccl_topology_file.empty() && access(kCloudTopology, F_OK) == 0)
    environment.nccl_topology_file = kCloudTopology;
  environment.variables = std::move(variables);
  return environment;
}

Environment read_environment() {
  const Variables variables = current_variables();
  return read_environment(variables, variables_at_launch(variables));
}

std::string leaders_host(const Environment& environment) {
  if (environment.host_count == 1) return {};
  std::string host = value_of(environment.variables, "MASTER_ADDR");
  if (host.empty()) throw InputError("MASTER_ADDR is not set, so the ranks cannot find rank 0's host");
  return host;
}

std::vector<base::NamedPath> described_inputs() {
  const auto named_by = [](const char* name) { return base::NamedPath{name, base::get_variable(name).value_or("")}; };
  return {named_by("RINGSIDE_MACHINE"), named_by("RINGSIDE_FABRIC")};
}

std::optional<std::string> launcher_of_several_ranks() {
  Variables variables = current_variables();
  if (!variables.contains(kTorchrunsMark))
    std::erase_if(variables, [](const auto& variable) { return is_rank_variable(variable.first); });
  const Environment environment = read_environment(variables, variables_at_launch(variables));
  return environment.world_size > 1 ? std::optional(environment.launcher) : std::nullopt;
}

std::string host_in_uri(std::string_view uri) {
  constexpr std::string_view kScheme = "tcp://";
  const std::size_t scheme = uri.find(kScheme);
  if (scheme == std::string_view::npos) return {};
  uri.remove_prefix(scheme + kScheme.size());
  return std::string(uri.substr(0, uri.find_first_of(",:")));
}

}  // namespace ringside::launcher
