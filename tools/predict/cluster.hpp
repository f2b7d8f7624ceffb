#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"
#include "platform/topology/machine/machine.hpp"

namespace ringside::predict {

// In the predictor, rates are in bytes a second, each way, and times are in seconds.

/// What the planner finds for a job's part of one host.
struct HostLinks {
  /// 0 for a host without GPUs, which runs one rank on its CPU.
  int generation = 0;
  bool over_nvlink = false;
  bool over_nvswitch = false;
  /// The bus bandwidth of rings that stay inside the host; 0 with one rank.
  double inside = 0;
  std::string inside_bottleneck{};
  /// The bus bandwidth of rings through its network cards, if their wires were no limit; 0 if the job has one host.
  double across = 0;
  std::string across_bottleneck{};
  /// The cards that those rings use, and their wires' rates together, if known.
  int cards = 1;
  std::optional<double> card_rates{};
};

/// The way out of a switch, and how many of an all-reduce's streams take it.
struct Uplink {
  int level = 0;
  /// Below the switch, whether or not they are the job's.
  int hosts = 0;
  int ring_edges = 0;
  /// Counts the edges of both trees. Each carries half the bytes, each way.
  int tree_edges = 0;

  auto operator<=>(const Uplink&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// What the user says about the network between the hosts.
struct Network {
  /// One host's rate. Empty for that of its own cards.
  std::optional<double> rate{};
  /// The time of one hop between hosts. See `Cluster::latency`.
  std::optional<double> latency{};
  /// See `Cluster::payload_share`.
  std::optional<double> payload_share{};
  /// The rates of the hosts below a switch, over that of its uplinks.
  double oversubscription = 1;
  /// The rate of each leaf switch's uplinks together. It overrides `oversubscription` there.
  std::optional<double> leaf_uplink{};
  /// Empty if no switch is known.
  std::vector<Uplink> uplinks{};
};

/// A job on hosts that are all alike.
struct Cluster {
  static constexpr int kMaxGpus = 1 << 20;

  int gpus = 1;
  int hosts = 1;
  HostLinks host{};
  /// The most edges of the two trees that meet at one host.
  int tree_edges = 0;
  Network network{};

  /// What `gpus` counts.
  [[nodiscard]] const char* unit() const { return host.generation == 0 ? "rank" : "GPU"; }
  /// One host's network rate. Throws an `InputError` if neither the network nor the cards have one.
  [[nodiscard]] double rate() const;
  /// Unless it is given: InfiniBand's for a host whose cards are known, and otherwise one between that and a cloud's
  /// Ethernet. It does not depend on the rate, so that a change of the rate changes nothing else.
  [[nodiscard]] double latency() const;
  /// How much of a link's rate is left after headers, acknowledgements and, with TCP, congestion control.
  [[nodiscard]] double payload_share() const;
};

/// Spreads a job evenly over the fewest hosts, and plans for the best-connected GPUs of each.
Cluster plan_cluster(const topology::Machine& machine, int gpus, std::optional<int> gpus_per_host = {});

/// Each host's parent in the two binary trees that span places 0 to `hosts` - 1, as pairs of places.
std::vector<std::pair<int, int>> double_tree(int hosts);

/// The distinct uplinks that a job takes. `ring` has its hosts in order, as indices into the fabric's `host_count`.
std::vector<Uplink> uplinks_of(const topology::Hierarchy& switches, std::size_t host_count,
                               const std::vector<int>& ring);

/// The same for hosts that fill one leaf switch after another.
std::vector<Uplink> uplinks_of_leaves(int hosts, int hosts_per_leaf);

}  // namespace ringside::predict
