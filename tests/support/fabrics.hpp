#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>

#include "platform/topology/fabric/fabric_file.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {

inline topology::Fabric fabric_of(const std::string& text) { return topology::read_fabric({"file", text}); }

/// Each group as "name: its children and hosts", in no order that a format could change.
inline std::set<std::string> outline(const topology::Fabric& fabric, const topology::Hierarchy& hierarchy) {
  std::set<std::string> lines;
  for (const topology::Hierarchy::Group& group : hierarchy.groups) {
    std::vector<std::string> members = fabric.names_of(group.hosts);
    for (const int child : group.children) members.push_back(hierarchy.groups[child].name);
    std::sort(members.begin(), members.end());
    lines.insert(fmt::format("{}: {}", group.name, fmt::join(members, " ")));
  }
  return lines;
}

/// A topology.conf of three uneven tiers, with the hosts in no order. With `rails`, leaves and spines come in twins.
inline std::string random_tree(Dice& dice, int hosts, bool rails = false) {
  std::vector<int> names(hosts);
  for (int host = 0; host < hosts; ++host) names[host] = host;
  std::shuffle(names.begin(), names.end(), dice.engine());
  std::string text;
  int count = hosts;
  for (const char* tier : {"leaf", "spine", "core"}) {
    const bool is_leaf = tier[0] == 'l';
    int groups = 0;
    for (int first = 0; first < count; ++groups) {
      const int end = tier[0] == 'c' ? count : std::min(count, first + dice.between(1, is_leaf ? 4 : 3));
      std::string list;
      for (; first < end; ++first) {
        list += is_leaf ? fmt::format("n{},", names[first])
                        : fmt::format("{}{}-[0-{}],", tier[0] == 's' ? "leaf" : "spine", first, rails ? 1 : 0);
      }
      for (int rail = 0; rail <= (rails ? 1 : 0); ++rail)
        text += fmt::format("SwitchName={}{}-{} {}={}\n", tier, groups, rail, is_leaf ? "Nodes" : "Switches", list);
    }
    count = groups;
  }
  return text;
}

}  // namespace ringside::test
