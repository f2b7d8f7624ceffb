#include "runtime/launcher/mpirun.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "runtime/launcher/daemon.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::launcher {
namespace {

using Words = std::vector<std::string>;

/// mpirun takes each long option with one dash or two, and its value perhaps after '='.
bool has_option(const Words& options, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(options, [&](std::string_view word) {
    word = word.substr(0, word.find('='));
    const std::size_t name = word.find_first_not_of('-');
    return name > 0 && name != std::string_view::npos && std::ranges::count(names, word.substr(name)) != 0;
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
  const std::string_view number = base::split(base::split(version, '\n').front(), ' ').back();
  return base::parse_integer(base::split(number, '.').front()).value_or(0) >= 5;
}

int hosts_in_file(const std::filesystem::path& path) {
  const auto is_host = [](const std::string& line) { return !base::trim(line).empty(); };
  return static_cast<int>(std::ranges::count_if(config_lines(path), is_host));
}

/// The most hosts that mpirun could use with these options. Empty if only mpirun can tell.
std::optional<int> max_hosts(const Words& options) {
  int named = 0;
  for (std::size_t index = 1; index < options.size(); ++index) {
    const std::string& value = options[index];
    if (has_option({options[index - 1]}, {"H", "host"})) {
      named += static_cast<int>(value.find('[') == std::string::npos ? base::split(value, ',').size()
                                                                     : topology::expand_hostlist(value).size());
    } else if (has_option({options[index - 1]}, {"hostfile", "machinefile"})) {
      // Reading a pipe would leave nothing for mpirun.
      if (std::error_code missing; !std::filesystem::is_regular_file(value, missing)) return std::nullopt;
      named += hosts_in_file(value);
    }
  }
  if (named > 0) return named;
  const Variables variables = current_variables();
  if (variables.contains("SLURM_JOB_NODELIST"))
    return std::max<int>(1, topology::expand_hostlist(variables.at("SLURM_JOB_NODELIST")).size());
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
  if (ranks > kMaxRanks) throw InputError(fmt::format("a job has at most {} ranks, not {}", kMaxRanks, ranks));
  const std::optional<int> hosts = max_hosts(options);
  if (hosts && (ranks - 1) / *hosts >= kMaxLocalRanks) {
    throw InputError(fmt::format("{} ranks are too many for {}: a host has at most {}", ranks,
                                 base::counted(*hosts, "host"), kMaxLocalRanks));
  }
}

}  // namespace

Words mpirun_command(int ranks, const Words& options) {
  check_rank_count(ranks, options);
  Words command{"mpirun", "-np", std::to_string(ranks)};
  const bool names_cpus = settings_with(options).name_cpus();
  const bool maps_cores = std::ranges::any_of(
      options, [](const std::string& word) { return base::lower_case(word).find(":pe=") != std::string::npos; });
  if (!names_cpus && !maps_cores && !has_option(options, {"bind-to", "bindto"})) extend(command, {"--bind-to", "none"});
  // Ranks warn for themselves when they share cores.
  if (!has_option(options, {"oversubscribe", "nooversubscribe"}) && !(names_cpus && oversubscribing_unbinds()))
    command.emplace_back("--oversubscribe");
  if (geteuid() == 0) command.emplace_back("--allow-run-as-root");
  for (const std::string& word : options) {
    // mpirun does not know Slurm's "n[1-4]".
    const bool has_ranges = has_option({command.back()}, {"H", "host"}) && word.find('[') != std::string::npos;
    command.push_back(has_ranges ? fmt::format("{}", fmt::join(topology::expand_hostlist(word), ",")) : word);
  }
  return command;
}

bool may_leave_this_host(const Words& options) {
  return has_option(options, {"H", "host", "hostfile", "machinefile"}) || base::get_variable("SLURM_JOB_ID") ||
         max_hosts(options) != 1;
}

}  // namespace ringside::launcher
