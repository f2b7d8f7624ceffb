#include "runtime/launcher/mpirun.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/processes.hpp"
#include "platform/topology/text.hpp"
#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/process.hpp"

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

/// The folder above that of the mpirun in PATH.
std::filesystem::path mpirun_prefix(const Variables& variables) {
  if (!variables.contains("PATH")) return {};
  for (const std::filesystem::path folder : split(variables.at("PATH"), ':')) {
    std::error_code missing;
    const std::filesystem::path program = std::filesystem::canonical(folder / "mpirun", missing);
    if (!missing) return program.parent_path().parent_path();
  }
  return {};
}

bool user_names_cpus(const Words& options) {
  MpiSettings settings;
  for (const std::string& word : options) settings.add(word);
  const Variables variables = current_variables();
  settings.add_parameters(variables, mpirun_prefix(variables));
  return settings.name_cpus();
}

/// From version 5, Open MPI takes --oversubscribe to mean that ranks go unbound, even those of a rank file.
bool oversubscribing_unbinds() {
  const std::string version = capture({"mpirun", "--version"}).output;  // "mpirun (Open MPI) 5.0.11"
  const std::string_view number = split(split(version, '\n').front(), ' ').back();
  return parse_integer(split(number, '.').front()).value_or(0) >= 5;
}

/// Only mpirun knows where it will put rank 0, so it is asked. Empty if that fails, as the job itself then will.
std::string host_of_first_rank(int ranks, const Words& options) {
  Words command = mpirun_command(ranks, options);
  extend(command, {"sh", "-c", R"(test "$OMPI_COMM_WORLD_RANK" != 0 || echo " first-host=$(uname -n) ")"});
  const std::string output = capture(command).output;
  constexpr std::string_view kLabel = " first-host=";
  const std::size_t at = output.find(kLabel);
  return at == std::string::npos ? ""
                                 : std::string(split(std::string_view(output).substr(at + kLabel.size()), ' ').front());
}

bool signal_local_ranks(pid_t mpirun, int ranks, int signal) {
  std::vector<int> local;
  for (const auto& [parent, child] : children_by_parent()) {
    if (parent == mpirun && process_variable(child, "OMPI_COMM_WORLD_RANK")) local.push_back(child);
  }
  if (std::ssize(local) != ranks) return false;
  for (const int rank : local) kill(rank, signal);
  return true;
}

int supervise(const Words& command, int ranks, bool& signalled) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, children could not be waited for.
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const pid_t mpirun = start(command);
  for (std::set<int> seen;;) {
    const int signal = sigwaitinfo(&signals, nullptr);
    int status = 0;
    if (waitpid(mpirun, &status, WNOHANG) == mpirun) return exit_status(status);
    if (signal <= 0 || signal == SIGCHLD) continue;
    signalled = true;
    const bool insistent = signal != SIGUSR1 && signal != SIGUSR2 && !seen.insert(signal).second;
    if (insistent || !signal_local_ranks(mpirun, ranks, signal)) kill(mpirun, signal);
  }
}

}  // namespace

Words mpirun_command(int ranks, const Words& options) {
  Words command{"mpirun", "-np", std::to_string(ranks)};
  const bool names_cpus = user_names_cpus(options);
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
  Words launch = mpirun_command(ranks, mpirun_options);
  const Variables variables = current_variables();
  for (const char* name : {"MASTER_ADDR", "MASTER_PORT"}) {
    if (variables.contains(name)) extend(launch, {"-x", name});  // Other hosts get only what is named.
  }
  const bool address_given = std::any_of(launch.begin(), launch.end(),
                                         [](const std::string& word) { return word.starts_with("MASTER_ADDR"); });
  if (!address_given &&
      has_option(mpirun_options, {"H", "host", "hostfile", "machinefile", "rankfile", "rf", "nolocal", "map-by"})) {
    const std::string host = host_of_first_rank(ranks, mpirun_options);
    if (!host.empty()) extend(launch, {"-x", "MASTER_ADDR=" + host});
  }
  extend(launch, {ringside_program(), "exec", "--shielded"});
  extend(launch, exec_options);
  launch.emplace_back("--");
  for (const std::string& word : command) launch.push_back(kArgumentShield + word);
  bool signalled = false;
  for (int restart = 1;; ++restart) {
    const int status = supervise(launch, ranks, signalled);
    if (status == 0 || status == 2 || status == 126 || status == 127 || signalled || restart > restarts) return status;
    fmt::print(stderr, "ringside: the job ended with status {}: restart {} of {}\n", status, restart, restarts);
  }
}

}  // namespace ringside
