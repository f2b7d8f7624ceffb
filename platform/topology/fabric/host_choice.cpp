#include "platform/topology/fabric/host_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

constexpr std::array<std::string_view, 3> kLevelNames{"leaf", "spine", "core"};

/// Picks some of the hosts that the tiers describe, by a knapsack over the tree that the tiers form.
class Packer {
 public:
  Packer(const std::vector<Tier>& tiers, int hosts) : tiers_(tiers), places_(indices_below(hosts)) {
    std::ranges::stable_sort(places_, [&](int a, int b) {
      const auto split = std::ranges::find_if(tiers, [&](const Tier& t) { return t.first[a] != t.first[b]; });
      return split != tiers.end() && split->first[a] < split->first[b];
    });
  }

  std::vector<int> pick(int count) {
    std::vector<Node> nodes = children_of(places_, 0);
    while (count > HostRequest::kExactCount && !nodes.empty()) {
      std::ranges::stable_sort(nodes, std::greater(), [](const Node& node) { return node.places.size(); });
      auto node = nodes.begin();
      for (; count > HostRequest::kExactCount && std::ssize(node->places) < count; ++node) {
        picked_.insert(picked_.end(), node->places.begin(), node->places.end());
        count -= static_cast<int>(node->places.size());
      }
      nodes.erase(nodes.begin(), node);
      if (count <= HostRequest::kExactCount) break;
      const Node fit =
          *std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& n) { return std::ssize(n.places) >= count; });
      nodes = children_of(fit.places, fit.depth + 1);
      if (nodes.empty()) return finish(fit.places, count);
    }
    if (nodes.empty()) return finish(places_, count);
    Node root{.children = std::move(nodes)};
    combine(root, count);
    collect(root, count);
    return picked_;
  }

 private:
  /// The groups touched, in 9 bits for each tier with the widest highest; then their free hosts.
  using Cost = std::pair<std::uint64_t, std::uint64_t>;
  static constexpr Cost kImpossible{UINT64_MAX, 0};

  struct Node {
    std::span<const int> places{};
    std::size_t depth = 0;
    std::vector<Node> children{};
    /// For each number of hosts taken from this node and its earlier siblings, how many are this node's.
    std::vector<std::uint16_t> share{};
  };

  std::vector<int> finish(std::span<const int> places, int count) {
    picked_.insert(picked_.end(), places.begin(), places.begin() + count);
    return picked_;
  }

  [[nodiscard]] std::vector<Node> children_of(std::span<const int> places, std::size_t depth) const {
    std::vector<Node> children;
    for (auto first = places.begin(); depth < tiers_.size() && first != places.end();) {
      const std::vector<int>& set = tiers_[depth].first;
      const auto end = std::find_if(first, places.end(), [&](int place) { return set[place] != set[*first]; });
      children.push_back({.places = {first, end}, .depth = depth});
      first = end;
    }
    return children;
  }

  /// The least cost of taking each number of hosts, up to `limit`.
  std::vector<Cost> solve(Node& node, int limit) const {
    node.children = children_of(node.places, node.depth + 1);
    std::vector<Cost> costs = node.children.empty()
                                  ? std::vector<Cost>(std::min<std::size_t>(limit, node.places.size()) + 1)
                                  : combine(node, limit);
    const std::uint64_t weight = std::uint64_t{1} << 9 * std::min<std::size_t>(tiers_.size() - 1 - node.depth, 5);
    for (Cost& cost : std::span(costs).subspan(1)) cost = {cost.first + weight, cost.second + node.places.size()};
    return costs;
  }

  std::vector<Cost> combine(Node& node, int limit) const {
    std::vector<Cost> costs(1);
    for (Node& child : node.children) {
      const std::vector<Cost> own = solve(child, limit);
      std::vector<Cost> both(std::min<std::size_t>(limit + 1, costs.size() + own.size() - 1), kImpossible);
      child.share.resize(both.size());
      for (std::size_t mine = 0; mine < own.size(); ++mine) {
        for (std::size_t rest = 0; rest < costs.size() && mine + rest < both.size(); ++rest) {
          const Cost cost{costs[rest].first + own[mine].first, costs[rest].second + own[mine].second};
          if (cost >= both[mine + rest]) continue;
          both[mine + rest] = cost;
          child.share[mine + rest] = mine;
        }
      }
      costs = std::move(both);
    }
    return costs;
  }

  void collect(const Node& node, int count) {
    if (node.children.empty()) picked_.insert(picked_.end(), node.places.begin(), node.places.begin() + count);
    for (auto child = node.children.rbegin(); child != node.children.rend() && count > 0; ++child) {
      const int share = child->share[count];
      collect(*child, share);
      count -= share;
    }
  }

  const std::vector<Tier>& tiers_;
  std::vector<int> places_;
  std::vector<int> picked_;
};

/// A domain or a switch that could hold the job, with its free hosts.
struct Room {
  FabricLevel kind;
  const Hierarchy::Group* group;
  std::vector<int> free;

  [[nodiscard]] bool is_within(const std::optional<FabricLevel>& limit) const {
    return !limit || (kind.is_domain == limit->is_domain && (kind.is_domain || kind.level <= limit->level));
  }
};

/// Every domain and switch but for twins, with the tightest fit first.
std::vector<Room> rooms_of(const Fabric& fabric, const Hierarchy& network, const std::vector<bool>& busy) {
  std::vector<Room> rooms;
  for (const Hierarchy* hierarchy : {&fabric.domains, &network}) {
    for (int group = 0; const int twin : hierarchy->twins()) {
      if (twin != group++) continue;
      Room& room = rooms.emplace_back(Room{{hierarchy != &network, hierarchy->groups[twin].level},
                                           &hierarchy->groups[twin],
                                           hierarchy->hosts_below(twin)});
      std::erase_if(room.free, [&](int host) { return busy[host]; });
    }
  }
  std::ranges::stable_sort(
      rooms, {}, [](const Room& room) { return std::tuple(!room.kind.is_domain, room.kind.level, room.free.size()); });
  return rooms;
}

std::string shortfall(const std::vector<Room>& rooms, const FabricLevel& level, int count) {
  const Room* largest = nullptr;
  for (const Room& room : rooms) {
    if (room.is_within(level) && (largest == nullptr || room.free.size() > largest->free.size())) largest = &room;
  }
  if (largest == nullptr) return fmt::format("the fabric has no {}", level.noun());
  return fmt::format("no {} has {} free hosts: the most is {}, in {}", level.noun(), count, largest->free.size(),
                     base::printable(largest->group->name));
}

std::string spread_of(const Fabric& fabric, const Hierarchy& network, const std::vector<int>& hosts) {
  std::vector<std::string> counts;
  for (const Tier& tier : nested_tiers(fabric, network, hosts)) {
    if (!tier.is_domain && fabric.switches.groups.empty()) continue;
    const char* plural = tier.is_domain ? "s" : "es";
    counts.push_back(fmt::format("{} {}{}", tier.sets, FabricLevel{tier.is_domain, tier.level}.noun(),
                                 tier.sets == 1 ? "" : plural));
  }
  return fmt::format("the hosts span {}", fmt::join(counts, ", "));
}

}  // namespace

std::optional<FabricLevel> FabricLevel::parse(std::string_view name) {
  if (name == "nvlink" || name == "domain" || name == "block") return FabricLevel{.is_domain = true};
  const auto* const named = std::ranges::find(kLevelNames, name);
  if (named != kLevelNames.end()) return FabricLevel{.level = static_cast<int>(named - kLevelNames.begin())};
  const int tier = name.starts_with("tier-") ? base::parse_integer(name.substr(5)).value_or(-1) : -1;
  return tier < 0 ? std::nullopt : std::optional(FabricLevel{.level = tier});
}

std::string FabricLevel::noun() const {
  if (is_domain) return "NVLink domain";
  return level < std::ssize(kLevelNames) ? fmt::format("{} switch", kLevelNames.at(level))
                                         : fmt::format("tier-{} switch", level);
}

std::vector<std::string> describe_unavailable(const Fabric& fabric) {
  std::vector<std::string> lines;
  for (const auto& [reason, names] : fabric.unavailable_by_reason())
    lines.push_back(fmt::format("left out {} ({})", brief_hostlist(names), base::excerpt(reason)));
  return lines;
}

HostChoice choose_hosts(const Fabric& fabric, const HostRequest& request) {
  std::vector<bool> busy(fabric.hosts.size());
  for (const int host : request.busy) busy[host] = true;
  for (const auto& [host, reason] : fabric.unavailable) busy[host] = true;
  std::vector<int> free = indices_where(busy.size(), [&](int host) { return !busy[host]; });
  const int count = request.count;
  HostChoice choice{.reasons = describe_unavailable(fabric)};
  const auto failure = [&](const std::string& cause) {
    return Error(fmt::format("cannot place {} hosts: {}{}{}", count, cause, choice.reasons.empty() ? "" : "; ",
                             fmt::join(choice.reasons, "; ")));
  };
  if (std::ssize(free) < count)
    throw failure(fmt::format("only {} of the fabric's {} are free", free.size(), fabric.hosts.size()));
  const Hierarchy network = fabric.network();
  const std::vector<Room> rooms = rooms_of(fabric, network, busy);
  const auto tightest = [&](const std::optional<FabricLevel>& level) {
    return std::ranges::find_if(
        rooms, [&](const Room& room) { return std::ssize(room.free) >= count && room.is_within(level); });
  };
  auto room = tightest(request.required);
  if (request.required && room == rooms.end()) throw failure(shortfall(rooms, *request.required, count));
  if (request.preferred) {
    const auto better = tightest(request.preferred);
    if (better == rooms.end()) choice.warnings.push_back(shortfall(rooms, *request.preferred, count));
    // A room of the other hierarchy might reach outside the required one.
    if (better != rooms.end() && better->is_within(request.required)) room = better;
  }
  if (room == rooms.end()) {
    choice.warnings.push_back(fmt::format(
        "no switch has {} free hosts below it, so they span parts of the fabric that the file does not connect",
        count));
  } else {
    free = room->free;
    choice.within = room->group->name;
    if (!room->kind.is_domain && !fabric.domains.groups.empty() &&
        tightest(FabricLevel{.is_domain = true}) == rooms.end())
      choice.reasons.push_back(shortfall(rooms, {.is_domain = true}, count));
    if (!room->kind.is_domain && room->kind.level > 0 && !fabric.switches.groups.empty())
      choice.reasons.push_back(shortfall(rooms, {.level = room->kind.level - 1}, count));
    choice.reasons.push_back(
        fmt::format("{} {} is the tightest fit, with {} free hosts",
                    room->kind.is_domain || !fabric.switches.groups.empty() ? room->kind.noun() : "the group",
                    base::printable(choice.within), free.size()));
  }
  const std::vector<Tier> tiers = nested_tiers(fabric, network, free);
  for (const int place : Packer(tiers, static_cast<int>(free.size())).pick(count)) choice.hosts.push_back(free[place]);
  std::ranges::sort(choice.hosts);
  choice.hosts = order_hosts(fabric, choice.hosts);
  if (!tiers.empty()) choice.reasons.push_back(spread_of(fabric, network, choice.hosts));
  return choice;
}

}  // namespace ringside::topology
