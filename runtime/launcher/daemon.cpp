#include "runtime/launcher/daemon.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <span>
#include <utility>

#include <ringside/error.hpp>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"

namespace ringside::launcher {
namespace {

/// The daemon's command line, without the arguments of the rank's own program, which may look like mpirun's options.
std::string daemon_options(int process, const Environment& environment) {
  std::string line = base::process_file(process, "cmdline");
  std::ranges::replace(line, '\0', ' ');
  const std::string arguments = ' ' + environment.launched_arguments + ' ';
  if (line.ends_with(arguments)) line.resize(line.size() - arguments.size());
  return line;
}

std::string_view parameter_in(std::string_view options, std::string_view name) {
  const std::vector<std::string_view> all = base::words(options);
  const auto found = std::ranges::find(all, name);
  return all.end() - found > 1 ? found[1] : "";
}

/// mpirun accepts the beginning of an option's or a policy's name. Less than five letters could be another's.
bool abbreviates(std::string_view word, std::initializer_list<std::string_view> names) {
  while (word.starts_with('-')) word.remove_prefix(1);
  if (word.size() < 5 && word != "pe-l") return false;
  return std::ranges::any_of(names, [&](std::string_view name) { return name.starts_with(word); });
}

/// A parameter's name may have a project's and a framework's before it.
bool ends_in(std::string_view word, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
}

}  // namespace

std::vector<std::string> hosts_in_node_regex(std::string_view regex) {
  // It becomes one of Slurm's lists once each number has its width.
  const std::vector<std::string_view> pieces = base::split(base::split(regex, '@').front(), '[');
  std::string list(pieces.front());
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const std::size_t colon = piece.find(':');
    const std::size_t end = piece.find(']');
    const std::optional<int> width = base::parse_integer(piece.substr(0, colon));
    if (!width || *width < 0 || colon > end || end == std::string_view::npos) return {};
    char separator = '[';
    for (const std::string_view range : base::split(piece.substr(colon + 1, end - colon - 1), ',')) {
      for (const std::string_view number : base::split(range, '-'))
        list += fmt::format("{}{:0>{}}", std::exchange(separator, '-'), number, *width);
      separator = ',';
    }
    list += piece.substr(end);
  }
  try {
    return topology::expand_hostlist(list);
  } catch (const InputError&) {
    return {};
  }
}

std::vector<std::string> config_lines(const std::filesystem::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line.substr(0, line.find('#')));
  return lines;
}

std::filesystem::path mpirun_prefix(const Variables& variables) {
  if (!variables.contains("PATH")) return {};
  for (const std::filesystem::path folder : base::split(variables.at("PATH"), ':')) {
    std::error_code missing;
    const std::filesystem::path program = std::filesystem::canonical(folder / "mpirun", missing);
    if (!missing) return program.parent_path().parent_path();
  }
  return {};
}

std::vector<std::filesystem::path> mpi_parameter_files(const Variables& variables,
                                                       const std::filesystem::path& prefix) {
  const std::filesystem::path home = value_of(variables, "HOME", "/");
  const std::filesystem::path etc = "/etc";
  std::vector<std::filesystem::path> files;
  for (const std::string project : {"openmpi", "prte"}) {
    const std::string name = project + "-mca-params.conf";
    files.insert(files.end(),
                 {home / ('.' + project) / "mca-params.conf", prefix / "etc" / name, etc / project / name, etc / name});
  }
  return files;
}

void MpiSettings::add(std::string_view text) {
  for (const std::string_view word : base::words(text, " \t\r\n=:\"'")) {
    std::string plain = base::lower_case(word);
    std::ranges::replace(plain, '_', '-');
    words_.push_back(std::move(plain));
  }
}

void MpiSettings::add_parameters(const Variables& variables, const std::filesystem::path& prefix) {
  for (const auto& [name, value] : variables) {
    if (name.starts_with("OMPI_MCA_") || name.starts_with("PRTE_MCA_")) add(fmt::format("{} {}", name, value));
  }
  for (const std::filesystem::path& path : mpi_parameter_files(variables, prefix)) {
    for (const std::string& line : config_lines(path)) add(line);
  }
}

bool MpiSettings::name_cpus() const {
  return std::ranges::any_of(words_, [](const std::string& word) {
    return word == "-rf" || word == "--rf" || abbreviates(word, {"cpu-set", "cpu-list", "pe-list", "rankfile"}) ||
           ends_in(word, {"-cpu-set", "-cpu-list", "-rankfile", "-rank-file-path"});
  });
}

bool MpiSettings::may_name_cpus() const {
  return std::ranges::any_of(words_, [](const std::string& word) {
    return word == "seq" || word == "sequential" || ends_in(word, {"-app", "-tune", "-am", "-param-files"});
  });
}

bool MpiSettings::may_name_hosts() const {
  if (may_name_cpus()) return true;
  return std::ranges::any_of(words_, [](const std::string& word) {
    return ends_in(word, {"-rf", "rankfile", "-rank-file-path", "hostfile", "-dash-host"});
  });
}

bool MpiSettings::turn_binding_off() const {
  const auto is_off = [](const std::string& name, const std::string& value) {
    return value == "none" && ends_in(name, {"bind-to", "bindto", "default-binding-policy"});
  };
  return std::ranges::adjacent_find(words_, is_off) != words_.end();
}

bool MpiSettings::oversubscribe() const {
  return std::ranges::any_of(words_, [](const std::string& word) { return abbreviates(word, {"oversubscribe"}); });
}

std::optional<Daemon> find_daemon(const Environment& environment) {
  const std::optional<int> process = base::mpi_daemon_above();
  if (!process) return std::nullopt;
  auto status = base::process_status(*process);
  const std::optional<topology::CpuSet> cpus = topology::CpuSet::parse_list(status["Cpus_allowed_list"]);
  if (!cpus) return std::nullopt;
  Daemon daemon{.cpus = *cpus,
                .visible_gpus = base::process_variable(*process, "CUDA_VISIBLE_DEVICES"),
                .is_remote = status["Name"] == "prted" || status["Name"] == "orted"};
  const std::string options = daemon_options(*process, environment);
  if (daemon.is_remote) {
    daemon.count = base::parse_integer(parameter_in(options, "ess_base_num_procs")).value_or(0);
    daemon.hosts = hosts_in_node_regex(parameter_in(options, "orte_node_regex"));
  }
  if (!environment.under_prrte) return daemon;

  // "prte" is a virtual machine that outlives its jobs, whose options are not on its command line.
  daemon.is_prterun = !daemon.is_remote && status["Name"] != "prte";
  if (!daemon.is_remote) {
    daemon.mpirun_host = base::this_host();
  } else if (const std::size_t uri = options.find("prte_hnp_uri"); uri != std::string::npos) {
    daemon.mpirun_host = host_in_uri(std::string_view(options).substr(uri));
  }
  std::error_code hidden;
  const auto program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", *process), hidden);
  daemon.settings.add(options);
  daemon.settings.add_parameters(base::process_variables(*process), program.parent_path().parent_path());
  return daemon;
}

}  // namespace ringside::launcher
