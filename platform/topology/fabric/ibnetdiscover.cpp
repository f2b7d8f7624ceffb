#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

struct Switch {
  std::string_view id{};
  std::string_view description{};
  int line = 0;
  bool defined = false;
  std::set<int> neighbours{};
  std::set<int> hosts{};
  /// Hops from the nearest leaf.
  int height = -1;
};

std::string_view first_quoted(std::string_view text) {
  const std::size_t open = text.find('"');
  const std::size_t close = open == std::string_view::npos ? open : text.find('"', open + 1);
  return close == std::string_view::npos ? "" : text.substr(open + 1, close - open - 1);
}

/// An adapter is described as "HOST DEVICE" once its host has named it, and by its maker until then.
std::string_view host_in(std::string_view description) {
  const std::vector<std::string_view> parts = base::words(description);
  const std::string lower = base::lower_case(description);
  for (const std::string_view unnamed :
       {"mellanox", "aggregation node", "connectx", "qlogic", "infiniband hca", "localhost", "(none)"}) {
    if (lower.find(unnamed) != std::string::npos) return {};
  }
  return parts.empty() ? "" : parts.front();
}

/// "leaf-01" for "MF0;leaf-01:MQM9701/U1", and "big-L02" for a director's "MF0;big:MCS8500/L02/U1".
std::string name_in(std::string_view description) {
  const std::size_t start = description.find(';');
  const std::size_t end = description.find(':', start);
  if (end == std::string_view::npos) return std::string(base::trim(description));
  const std::vector<std::string_view> model = base::split(description.substr(end), '/');
  return std::string(description.substr(start + 1, end - start - 1)) +
         (model.size() > 2 ? '-' + std::string(model[1]) : "");
}

class IbnetdiscoverReader {
 public:
  explicit IbnetdiscoverReader(FabricBuilder& builder) : builder_(builder) {}

  void take(std::string_view line, int number) {
    const std::string_view record = base::trim(line.substr(0, line.find('#')));
    const std::string_view id = first_quoted(record);
    const std::string_view description = first_quoted(line.substr(std::min(line.find('#'), line.size())));
    const std::string kind = base::lower_case(record.substr(0, record.find_first_of(" \t")));
    if (!record.starts_with('[') && kind != "switch") {
      if (kind == "ca" || kind == "rt") current_ = -1;
      return;
    }
    if (id.empty()) builder_.refuse(number, "the line is cut short, or lacks a quoted identifier");
    if (kind == "switch") {
      current_ = switch_of(id, number);
      Switch& own = switches_[current_];
      if (own.defined)
        builder_.refuse(number, "duplicate switch {}: it is already defined at line {}", base::excerpt(id), own.line);
      own.defined = true;
      own.description = description;
      own.line = number;
    } else if (current_ >= 0 && id.starts_with("S-")) {
      const int other = switch_of(id, number);
      switches_[current_].neighbours.insert(other);
      switches_[other].neighbours.insert(current_);
    } else if (current_ >= 0 && id.starts_with("H-")) {
      const std::string_view host = host_in(description);
      if (!host.empty()) switches_[current_].hosts.insert(builder_.host(std::string(host), number));
      if (host.empty() && description.find("Aggregation Node") == std::string_view::npos && unnamed_++ == 0)
        first_unnamed_ = number;
    }
  }

  void finish() {
    for (const Switch& own : switches_) {
      if (!own.defined)
        builder_.refuse(
            own.line, "switch {} is undefined: a cable leads to it, but it has no record, so the file may be cut short",
            base::excerpt(own.id));
    }
    if (unnamed_ > 0) {
      const std::string note =
          fmt::format("left out {} whose description has no host name", base::counted(unnamed_, "adapter"));
      if (std::ranges::all_of(switches_, [](const Switch& own) { return own.hosts.empty(); }))
        builder_.refuse(first_unnamed_, "{}", note);
      builder_.warn(first_unnamed_, note);
    }
    set_heights();
    emit();
  }

 private:
  int switch_of(std::string_view id, int line) {
    const auto [found, is_new] = by_id_.try_emplace(id, static_cast<int>(switches_.size()));
    if (is_new) switches_.push_back({.id = id, .line = line});
    return found->second;
  }

  /// Cables have no direction, so up is away from the leaves.
  void set_heights() {
    std::vector<int> order = indices_below(switches_.size());
    std::ranges::stable_sort(order, std::greater(), [&](int index) { return switches_[index].hosts.size(); });
    std::vector<int> reached;
    for (const int index : order) {
      Switch& own = switches_[index];
      // A spine may have a management host or two.
      const auto fuller_leaves = std::ranges::count_if(own.neighbours, [&](int other) {
        return switches_[other].height == 0 && switches_[other].hosts.size() > own.hosts.size();
      });
      if (own.hosts.empty() || fuller_leaves > 1) continue;
      own.height = 0;
      reached.push_back(index);
    }
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const int other : switches_[reached[next]].neighbours) {
        if (switches_[other].height >= 0) continue;
        switches_[other].height = switches_[reached[next]].height + 1;
        reached.push_back(other);
      }
    }
  }

  /// A switch that only leads back down to the switches below it is a leaf with no named host, not a higher tier.
  [[nodiscard]] bool joins_anything(const Switch& own, DisjointSets& joined) const {
    std::set<int> below;
    for (const int other : own.neighbours) {
      if (switches_[other].height < own.height) below.insert(joined.find(other));
    }
    return own.height < 2 || below.size() > 1 || !own.hosts.empty() ||
           std::ranges::any_of(own.neighbours, [&](int other) { return switches_[other].height >= own.height; });
  }

  void emit() {
    std::map<std::string, int> uses;
    int top = 0;
    for (const Switch& own : switches_) {
      ++uses[name_in(own.description)];
      top = std::max(top, own.height);
    }
    FabricBuilder::Groups& groups = builder_.switches();
    std::vector<int> group_of(switches_.size(), -1);
    DisjointSets joined(switches_.size());
    for (int height = 0; height <= std::min(top, Hierarchy::kMaxLevels); ++height) {
      const std::vector<int> row = indices_where(switches_.size(), [&](int index) {
        return switches_[index].height == height && joins_anything(switches_[index], joined);
      });
      for (const int index : row) {
        const Switch& own = switches_[index];
        const std::string name = name_in(own.description);
        const int group = group_of[index] =
            groups.define(name.empty() || uses[name] > 1 ? std::string(own.id) : name, own.line);
        for (const int host : own.hosts) {
          groups.add_host(group, host, own.line);
          if (height == 0) joined.join(index, first_leaf_.try_emplace(host, index).first->second);
        }
        for (const int other : own.neighbours) {
          if (switches_[other].height >= height || group_of[other] < 0) continue;
          groups.add_child(group, group_of[other]);
          joined.join(index, other);
        }
      }
    }
    join_peers(group_of, joined);
  }

  /// Parts that only cables between equals connect, as in a pair of switches or a dragonfly, get a parent to say so.
  void join_peers(const std::vector<int>& group_of, DisjointSets& joined) {
    std::set<int> peers;
    for (int index = 0; index < std::ssize(switches_); ++index) {
      for (const int other : switches_[index].neighbours) {
        if (group_of[index] >= 0 && group_of[other] >= 0 && joined.find(index) != joined.find(other))
          peers.insert(group_of[index]);
      }
    }
    if (peers.empty()) return;
    const int mesh = builder_.switches().define("direct-links", 1);
    for (const int peer : peers) builder_.switches().add_child(mesh, peer);
  }

  FabricBuilder& builder_;
  std::vector<Switch> switches_;
  std::unordered_map<std::string_view, int> by_id_;
  std::unordered_map<int, int> first_leaf_;
  int current_ = -1;
  int unnamed_ = 0;
  int first_unnamed_ = 0;
};

}  // namespace

void read_ibnetdiscover(const base::Source& source, FabricBuilder& builder) {
  IbnetdiscoverReader reader(builder);
  const std::vector<std::string> lines = source.lines();  // The reader keeps views of them.
  for (int number = 0; const std::string& line : lines) reader.take(line, ++number);
  reader.finish();
}

}  // namespace ringside::topology
