#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace ringside::topology {

/// Groups of hosts and of other groups. It has no cycle, but a host or a group may have several parents.
struct Hierarchy {
  static constexpr int kMaxLevels = 32;

  struct Group {
    std::string name{};
    /// 0 without children; else one above the highest of them.
    int level = 0;
    /// Indices into `groups` and into `Fabric::hosts`, each ascending.
    std::vector<int> children{};
    std::vector<int> hosts{};
  };

  std::vector<Group> groups{};

  [[nodiscard]] int levels() const;
  [[nodiscard]] std::vector<int> roots() const;
  /// For each of a fabric's hosts, the groups that hold it directly.
  [[nodiscard]] std::vector<std::vector<int>> groups_by_host(std::size_t hosts) const;
  /// The hosts anywhere below a group, ascending.
  [[nodiscard]] std::vector<int> hosts_below(int group) const;
  /// For each group, the first one that has the same hosts, and children that are twins of its own: the other spines
  /// of its pod, or the other rails' leaves.
  [[nodiscard]] std::vector<int> twins() const;
};

/// The switches and NVLink domains that connect a cluster's hosts. Everything refers to a host by its index in `hosts`.
struct Fabric {
  /// Six times the largest cluster's GPUs.
  static constexpr std::size_t kMaxHosts = std::size_t{1} << 20U;

  std::vector<std::string> hosts{};
  Hierarchy switches{};
  /// NVLink domains, which Slurm calls blocks. A host is directly in one at most.
  Hierarchy domains{};
  /// Slurm's BlockSizes, if the file had them.
  std::vector<int> block_sizes{};
  /// The hosts that the source marks as unfit for a new job, each with a reason such as "cordoned". They keep their
  /// positions, since a job that is already on one still needs its ring.
  std::map<int, std::string> unavailable{};
  std::vector<std::string> warnings{};

  /// The switches; or for a fabric that has only domains, one for each, joined as its block sizes say.
  [[nodiscard]] Hierarchy network() const;
  [[nodiscard]] std::vector<int> all_hosts() const;
  [[nodiscard]] std::vector<int> available_hosts() const;
  /// The names of the unavailable hosts, by reason.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> unavailable_by_reason() const;
  [[nodiscard]] std::vector<std::string> names_of(const std::vector<int>& some_hosts) const;
  /// The index of each name, or -1. A short name matches a full one, in any letter case, unless that is ambiguous.
  [[nodiscard]] std::vector<int> find(const std::vector<std::string>& names) const;
  /// For each name, a host that differs from it only in its domain or in leading zeros, or -1.
  [[nodiscard]] std::vector<int> find_similar(const std::vector<std::string>& names) const;
};

}  // namespace ringside::topology
