#include "platform/topology/processes.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "platform/topology/text.hpp"

namespace ringside {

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

std::uint64_t own_memory(const char* field) {
  return parse_integer<std::uint64_t>(split(status_fields("/proc/self/status")[field], ' ').front()).value_or(0) * 1024;
}

std::string this_host() {
  utsname system{};
  return uname(&system) == 0 ? system.nodename : "localhost";
}

bool is_mpi_daemon(const std::string& name) {
  constexpr std::array kDaemons{"mpirun", "mpiexec", "orterun", "orted", "prte", "hydra_pmi"};
  return std::any_of(kDaemons.begin(), kDaemons.end(), [&](const char* daemon) { return name.starts_with(daemon); });
}

}  // namespace ringside
