#include "platform/topology/fabric/slurm_states.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"

namespace ringside::topology {
namespace {

/// Why a node cannot take a job now; empty if it can. A state may end in a mark: '*' for a node that does not respond,
/// '~' and '#' for one that is off to save power or is coming back on, and others for reboots and maintenance.
std::string obstacle(std::string_view state, std::string_view partition) {
  if (state.ends_with('*')) return "not responding to Slurm";
  if (state != "idle" && state != "idle~" && state != "idle#") return fmt::format("{} in Slurm", state);
  return partition == "up" ? "" : "in no partition that is up";
}

}  // namespace

std::vector<std::string> sinfo_command(const std::string& partitions) {
  std::vector<std::string> command{"sinfo", "--noheader", "--Node", "--format=%N %T %a"};
  if (!partitions.empty()) command.push_back("--partition=" + partitions);
  return command;
}

void apply_slurm_states(Fabric& fabric, const base::Source& sinfo) {
  std::vector<std::string> names;
  std::vector<std::string> obstacles;
  for (int number = 0; const std::string_view line : sinfo.lines()) {
    ++number;
    const std::vector<std::string_view> words = base::words(line);
    if (words.empty()) continue;
    if (words.size() != 3)
      sinfo.refuse(number, fmt::format("'{}' is not a node, its state and its partition's", base::excerpt(line)));
    names.emplace_back(words[0]);
    obstacles.push_back(obstacle(words[1], words[2]));
  }
  // A node has a line for each of its partitions, and one that is up is enough.
  std::vector<std::optional<std::string>> by_host(fabric.hosts.size());
  for (std::size_t line = 0; const int host : fabric.find(names)) {
    if (host >= 0 && (!by_host[host] || obstacles[line].empty())) by_host[host] = obstacles[line];
    ++line;
  }
  if (std::ranges::none_of(by_host, [](const auto& listed) { return listed.has_value(); })) {
    throw InputError(fmt::format("sinfo lists {}, and the fabric has {}: if they are the same hosts, give --names",
                                 brief_hostlist(names), brief_hostlist(fabric.hosts)));
  }
  for (const int host : fabric.all_hosts()) {
    const std::string reason = by_host[host].value_or("not listed by sinfo");
    if (!reason.empty()) fabric.unavailable.emplace(host, reason);
  }
}

}  // namespace ringside::topology
