#include "platform/base/processes.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "platform/base/text.hpp"

namespace ringside::base {

std::string process_file(int pid, const char* name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", pid, name)).rdbuf();
  return text.str();
}

std::map<std::string, std::string> process_status(int pid) {
  return status_fields(fmt::format("/proc/{}/status", pid));
}

std::map<std::string, std::string> process_variables(int pid) {
  std::map<std::string, std::string> variables;
  const std::string environment = process_file(pid, "environ");
  for (const std::string_view entry : split(environment, '\0')) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

std::optional<std::string> process_variable(int pid, const std::string& name) {
  const auto variables = process_variables(pid);
  return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
}

std::multimap<int, int> children_by_parent() {
  std::multimap<int, int> children;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const auto pid = parse_integer(entry.path().filename().native());
    if (pid) children.emplace(parse_integer(process_status(*pid)["PPid"]).value_or(0), *pid);
  }
  return children;
}

std::vector<int> descendants() {
  const std::multimap<int, int> children = children_by_parent();
  std::vector<int> found{getpid()};
  for (std::size_t index = 0; index < found.size(); ++index) {
    for (auto [child, end] = children.equal_range(found[index]); child != end; ++child) found.push_back(child->second);
  }
  return {found.begin() + 1, found.end()};
}

double descendants_cpu_seconds() {
  // After a process's name come its own user and system time, and then those of its children that have ended.
  enum Column : std::size_t { kOwnTime = 11, kChildrensTime = 13, kEnd = 15 };
  std::uint64_t ticks = 0;
  const auto add = [&](int pid, std::size_t first) {
    const std::string line = process_file(pid, "stat");
    const auto columns = words(std::string_view(line).substr(line.rfind(')') + 1));
    for (std::size_t column = first; column < std::min<std::size_t>(kEnd, columns.size()); ++column)
      ticks += parse_integer<std::uint64_t>(columns[column]).value_or(0);
  };
  for (const int pid : descendants()) add(pid, kOwnTime);
  add(getpid(), kChildrensTime);
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

bool is_running(int pid) {
  auto status = process_status(pid);
  // The first thread is a zombie while the others are still closing the process's files.
  return status.contains("State") && (!status["State"].starts_with('Z') || status["Threads"] != "1");
}

bool is_stopped(int pid) { return process_status(pid)["State"].starts_with('T'); }

bool has_handler(int pid, int signal) {
  const auto caught = parse_integer<std::uint64_t>(process_status(pid)["SigCgt"], 16).value_or(0);
  return (caught >> (signal - 1) & 1U) != 0;
}

std::vector<std::string> cgroup_folders(std::string_view controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "0::/job" in version 2, and "4:cpu,cpuacct:/job" in version 1.
    const auto fields = split(line, ':');
    if (fields.size() != 3 || (!fields[1].empty() && std::ranges::count(split(fields[1], ','), controller) == 0))
      continue;
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      folders.push_back(fmt::format("/sys/fs/cgroup/{}{}", fields[1], group.native()));
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

std::uint64_t own_memory(const char* field) {
  return parse_integer<std::uint64_t>(split(status_fields("/proc/self/status")[field], ' ').front()).value_or(0) * 1024;
}

std::string describe_memory_limits() {
  std::string text;
  for (const auto& [resource, option] : {std::pair{RLIMIT_AS, 'v'}, {RLIMIT_DATA, 'd'}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      text += fmt::format(" ('ulimit -{}' is {} KiB)", option, limit.rlim_cur / 1024);
  }
  return text;
}

std::string this_host() {
  utsname system{};
  return uname(&system) == 0 ? system.nodename : "localhost";
}

bool is_mpi_daemon(const std::string& name) {
  constexpr std::array kDaemons{"mpirun", "mpiexec", "orterun", "orted", "prte", "hydra_pmi"};
  return std::any_of(kDaemons.begin(), kDaemons.end(), [&](const char* daemon) { return name.starts_with(daemon); });
}

std::optional<int> mpi_daemon_above() {
  constexpr int kDeepestWrapper = 8;
  int process = getppid();
  for (int depth = 0; depth < kDeepestWrapper && process > 0; ++depth) {
    auto fields = process_status(process);
    if (is_mpi_daemon(fields["Name"])) return process;
    process = parse_integer(fields["PPid"]).value_or(0);
  }
  return std::nullopt;
}

}  // namespace ringside::base
