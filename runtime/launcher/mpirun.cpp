#include "runtime/launcher/mpirun.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>
#include <random>

#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/processes.hpp"
#include "platform/topology/text.hpp"
#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/old_ranks.hpp"
#include "runtime/launcher/process.hpp"
#include "runtime/launcher/supervisor.hpp"

namespace ringside {
namespace {

using Words = std::vector<std::string>;

void extend(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

/// mpirun takes each long option with one dash or two, and its value perhaps after '='.
bool has_option(const Words& options, std::initializer_list<std::string_view> names) {
  return std::any_of(options.begin(), options.end(), [&](std::string_view word) {
    word = word.substr(0, word.find('='));
    const std::size_t name = word.find_first_not_of('-');
    return name > 0 && name != std::string_view::npos && std::count(names.begin(), names.end(), word.substr(name)) != 0;
  });
}

MpiSettings settings_with(const Words& options) {
  MpiSettings settings;
  for (const std::string& word : options) settings.add(word);
  const Variables variables = current_variables();
  settings.add_parameters(variables, mpirun_prefix(variables));
  return settings;
}

/// From version 5, Open MPI takes --oversubscribe to mean that ranks go unbound, even those of a rank file.
bool oversubscribing_unbinds() {
  const std::string version = capture({"mpirun", "--version"}).output;  // "mpirun (Open MPI) 5.0.11"
  const std::string_view number = split(split(version, '\n').front(), ' ').back();
  return parse_integer(split(number, '.').front()).value_or(0) >= 5;
}

int hosts_in_file(const std::filesystem::path& path) {
  std::ifstream file(path);
  int hosts = 0;
  for (std::string line; std::getline(file, line);) hosts += trim(split(line, '#').front()).empty() ? 0 : 1;
  return hosts;
}

/// The most hosts that mpirun could use with these options. Empty if only mpirun can tell.
std::optional<int> most_hosts(const Words& options) {
  int named = 0;
  for (std::size_t index = 1; index < options.size(); ++index) {
    const std::string& value = options[index];
    if (has_option({options[index - 1]}, {"H", "host"})) {
      named += static_cast<int>(value.find('[') == std::string::npos ? split(value, ',').size()
                                                                     : expand_hostlist(value).size());
    } else if (has_option({options[index - 1]}, {"hostfile", "machinefile"})) {
      // Reading a pipe would leave nothing for mpirun.
      if (std::error_code missing; !std::filesystem::is_regular_file(value, missing)) return std::nullopt;
      named += hosts_in_file(value);
    }
  }
  if (named > 0) return named;
  const Variables variables = current_variables();
  if (variables.contains("SLURM_JOB_NODELIST"))
    return std::max<int>(1, expand_hostlist(variables.at("SLURM_JOB_NODELIST")).size());
  for (const char* scheduler : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"}) {
    if (variables.contains(scheduler)) return std::nullopt;
  }
  const std::filesystem::path etc = mpirun_prefix(variables) / "etc";
  const int by_default = hosts_in_file(etc / "openmpi-default-hostfile") +
                         hosts_in_file(etc / "prte-default-hostfile") +
                         hosts_in_file("/etc/openmpi/openmpi-default-hostfile");
  const bool unknown =
      by_default > 0 || has_option(options, {"H", "host", "machinefile"}) || settings_with(options).may_name_hosts();
  return unknown ? std::nullopt : std::optional(1);
}

void check_rank_count(int ranks, const Words& options) {
  if (ranks > kMostRanks) throw InputError(fmt::format("a job has at most {} ranks, not {}", kMostRanks, ranks));
  const std::optional<int> hosts = most_hosts(options);
  if (hosts && (ranks - 1) / *hosts >= kMostLocalRanks) {
    throw InputError(fmt::format("{} ranks are too many for {}: a host has at most {}", ranks, counted(*hosts, "host"),
                                 kMostLocalRanks));
  }
}

/// The job's hosts, in the order of their first ranks. Only mpirun knows them, so it is asked. Empty if that fails, as
/// the job itself then will.
Words ask_for_hosts(const Words& mpirun) {
  Words command = mpirun;
  extend(command,
         {"sh", "-c", R"(test "$OMPI_COMM_WORLD_LOCAL_RANK" != 0 || echo " host:$OMPI_COMM_WORLD_RANK:$(uname -n) ")"});
  const std::string output = capture(command, ignored_signals()).output;
  std::map<int, std::string> by_first_rank;
  for (const std::string_view word : words(output)) {
    const std::vector<std::string_view> fields = split(word, ':');
    if (fields.size() == 3 && fields[0] == "host") by_first_rank[parse_integer(fields[1]).value_or(0)] = fields[2];
  }
  Words hosts;
  for (const auto& [rank, host] : by_first_rank) hosts.push_back(host);
  return hosts;
}

/// mpirun's options that tell the ranks where they are and where to meet. Other hosts get only what is named.
Words meeting_options(const Words& mpirun, const Words& hosts) {
  Words options;
  const Variables variables = current_variables();
  for (const char* name : {"MASTER_ADDR", "MASTER_PORT"}) {
    if (variables.contains(name)) extend(options, {"-x", name});
  }
  if (hosts.size() < 2) return options;
  extend(options, {"-x", fmt::format("{}={}", kHostsVariable, fmt::join(hosts, ","))});
  const auto is_address = [](const std::string& word) { return word.starts_with("MASTER_ADDR"); };
  if (!variables.contains("MASTER_ADDR") && std::none_of(mpirun.begin(), mpirun.end(), is_address))
    extend(options, {"-x", "MASTER_ADDR=" + hosts.front()});
  return options;
}

/// A shell that has a RANK has been part of another job, whose meeting point is not this one's.
void forget_other_job() {
  const Variables variables = current_variables();
  for (const auto& [name, value] : variables) {
    const bool is_meeting_point = name == "MASTER_ADDR" || name == "MASTER_PORT";
    if (is_rank_variable(name) || name == kHostsVariable || (is_meeting_point && variables.contains("RANK")))
      unsetenv(name.c_str());
  }
}

/// Until there is a `Supervisor`, the other signals end this process, and with it a job that has not begun.
void hold_user_signals() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGUSR1, SIGUSR2}) sigaddset(&held, signal);
  sigprocmask(SIG_BLOCK, &held, nullptr);
}

Words exec_command_for(const Words& exec_options, const Words& command) {
  Words exec{ringside_program(), "exec", kShieldedOption};
  const std::vector<int> ignored = ignored_signals();
  if (std::count(ignored.begin(), ignored.end(), SIGHUP) != 0) exec.emplace_back(kNohupOption);
  extend(exec, exec_options);
  exec.emplace_back("--");
  for (const std::string& word : command) exec.push_back(kArgumentShield + word);
  return exec;
}

}  // namespace

Words mpirun_command(int ranks, const Words& options) {
  check_rank_count(ranks, options);
  Words command{"mpirun", "-np", std::to_string(ranks)};
  const bool names_cpus = settings_with(options).name_cpus();
  const bool maps_cores = std::any_of(options.begin(), options.end(), [](const std::string& word) {
    return lower_case(word).find(":pe=") != std::string::npos;
  });
  if (!names_cpus && !maps_cores && !has_option(options, {"bind-to", "bindto"})) extend(command, {"--bind-to", "none"});
  // Ranks warn for themselves when they share cores.
  if (!has_option(options, {"oversubscribe", "nooversubscribe"}) && !(names_cpus && oversubscribing_unbinds()))
    command.emplace_back("--oversubscribe");
  if (geteuid() == 0) command.emplace_back("--allow-run-as-root");
  for (const std::string& word : options) {
    // mpirun does not know Slurm's "n[1-4]".
    const bool has_ranges = has_option({command.back()}, {"H", "host"}) && word.find('[') != std::string::npos;
    command.push_back(has_ranges ? fmt::format("{}", fmt::join(expand_hostlist(word), ",")) : word);
  }
  return command;
}

int run_job(int ranks, const Words& mpirun_options, const Words& exec_options, const Words& command, int restarts) {
  hold_user_signals();
  forget_other_job();
  const Words mpirun = mpirun_command(ranks, mpirun_options);
  const bool hosts_named = has_option(mpirun_options, {"H", "host", "hostfile", "machinefile"});
  const bool may_leave_this_host =
      hosts_named || most_hosts(mpirun_options) != 1 || current_variables().contains("SLURM_JOB_ID");
  const std::string job = fmt::format("{}-{}-{:x}", this_host(), getpid(), std::random_device()());
  Words launch = mpirun;
  extend(launch, meeting_options(mpirun, may_leave_this_host && ranks > 1 ? ask_for_hosts(mpirun) : Words{}));
  extend(launch, {"-x", fmt::format("{}={}", kJobVariable, job)});
  extend(launch, exec_command_for(exec_options, command));
  Words sweep = mpirun;
  extend(sweep, {ringside_program(), "exec", kEndOldRanksOption, job});

  Supervisor supervisor;
  for (int restart = 1;; ++restart) {
    const int status = supervisor.run(launch);
    if (status != 0) end_old_ranks(job);
    if (status == 0 || status == 2 || status == 126 || status == 127 || restart > restarts) return status;
    if (!supervisor.signalled() && may_leave_this_host) supervisor.run(sweep, STDERR_FILENO);
    if (supervisor.signalled()) return status;
    fmt::print(stderr, "ringside: the job ended with status {}: restart {} of {}\n", status, restart, restarts);
  }
}

}  // namespace ringside
