#pragma once

#include <string>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// One level of a hierarchy, as some hosts see it. Groups that share one of those hosts count as one, so that tiers
/// nest even where the fabric is no tree.
struct Tier {
  bool is_domain = false;
  int level = 0;
  /// For each place in the list of hosts, the first place that is in the same set.
  std::vector<int> first{};
  /// For each place, the highest group of its set, or -1 if it is in none.
  std::vector<int> group{};
  int sets = 0;
};

/// A hierarchy's tiers, from level 0 up. `hosts` are distinct indices into the fabric's `host_count` hosts.
std::vector<Tier> tiers_of(const Hierarchy& hierarchy, std::size_t host_count, const std::vector<int>& hosts);

/// The tiers of the switches and of the domains together, widest first.
std::vector<Tier> nested_tiers(const Fabric& fabric, const Hierarchy& network, const std::vector<int>& hosts);

/// The hosts in an order that keeps each NVLink domain together and then each switch, so that a ring enters and leaves
/// it once. Otherwise it keeps the order given.
std::vector<int> order_hosts(const Fabric& fabric, const std::vector<int>& hosts);

/// How often each of some rings steps from one set of a tier to another.
struct Crossings {
  bool is_domain = false;
  int level = 0;
  std::vector<int> counts{};
};

/// Widest tier first. The rings have the same hosts, and any -1 among them is passed over.
std::vector<Crossings> count_crossings(const Fabric& fabric, std::vector<std::vector<int>> rings);

struct HostOrder {
  /// Without repeats. Those that the fabric lacks come last.
  std::vector<std::string> names{};
  /// The fabric's own warnings, and one that names the hosts that it lacks.
  std::vector<std::string> warnings{};
};

HostOrder order_named_hosts(const Fabric& fabric, const std::vector<std::string>& names);

}  // namespace ringside::topology
