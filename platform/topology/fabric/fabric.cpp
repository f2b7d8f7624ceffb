#include "platform/topology/fabric/fabric.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "platform/base/text.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

using base::lower_case;

/// A host's name without its domain. An IP address stays whole.
std::string short_name(const std::string& name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string::npos;
  return is_address ? name : name.substr(0, name.find('.'));
}

std::string without_leading_zeros(const std::string& name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string kept;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool pads = name[at] == '0' && is_digit(name[at + 1]) && (kept.empty() || !is_digit(kept.back()));
    if (!pads) kept += name[at];
  }
  return kept;
}

}  // namespace

int Hierarchy::levels() const {
  int count = 0;
  for (const Group& group : groups) count = std::max(count, group.level + 1);
  return count;
}

std::vector<int> Hierarchy::roots() const {
  std::vector<bool> is_child(groups.size());
  for (const Group& group : groups) {
    for (const int child : group.children) is_child[child] = true;
  }
  return indices_where(groups.size(), [&](int group) { return !is_child[group]; });
}

std::vector<std::vector<int>> Hierarchy::groups_by_host(std::size_t hosts) const {
  std::vector<std::vector<int>> holders(hosts);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const int host : groups[group].hosts) holders[host].push_back(group);
  }
  return holders;
}

std::vector<int> Hierarchy::hosts_below(int group) const {
  std::vector<int> found;
  std::unordered_set<int> seen;
  for (std::vector<int> waiting{group}; !waiting.empty();) {
    const Group& next = groups[waiting.back()];
    waiting.pop_back();
    found.insert(found.end(), next.hosts.begin(), next.hosts.end());
    for (const int child : next.children) {
      if (seen.insert(child).second) waiting.push_back(child);
    }
  }
  sort_unique(found);
  return found;
}

std::vector<int> Hierarchy::twins() const {
  std::vector<int> twin(groups.size());
  for (int level = 0, count = levels(); level < count; ++level) {
    std::map<std::vector<int>, int> firsts;
    for (int group = 0; group < std::ssize(groups); ++group) {
      if (groups[group].level != level) continue;
      std::vector<int> members = groups[group].hosts;
      for (const int child : groups[group].children) members.push_back(-1 - twin[child]);
      sort_unique(members);
      twin[group] = firsts.emplace(std::move(members), group).first->second;
    }
  }
  return twin;
}

Hierarchy Fabric::network() const {
  if (!switches.groups.empty()) return switches;
  Hierarchy implied = domains;
  std::vector<int> row = implied.roots();
  for (std::size_t size = 1; size < block_sizes.size() && row.size() > 1; ++size) {
    const auto width = static_cast<std::size_t>(block_sizes[size] / block_sizes[size - 1]);
    const int level = implied.levels();
    std::vector<int> above;
    for (std::size_t place = 0; place < row.size(); ++place) {
      if (place % width == 0) {
        above.push_back(static_cast<int>(implied.groups.size()));
        implied.groups.push_back({fmt::format("blocks-of-{}-{}", block_sizes[size], above.size()), level});
      }
      implied.groups.back().children.push_back(row[place]);
    }
    row = above;
  }
  if (row.size() > 1) implied.groups.push_back({.name = "all-blocks", .level = implied.levels(), .children = row});
  return implied;
}

std::vector<int> Fabric::all_hosts() const { return indices_below(hosts.size()); }

std::vector<int> Fabric::available_hosts() const {
  return indices_where(hosts.size(), [&](int host) { return !unavailable.contains(host); });
}

std::map<std::string, std::vector<std::string>> Fabric::unavailable_by_reason() const {
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& [host, reason] : unavailable) names[reason].push_back(hosts[host]);
  return names;
}

std::vector<std::string> Fabric::names_of(const std::vector<int>& some_hosts) const {
  std::vector<std::string> names;
  names.reserve(some_hosts.size());
  for (const int host : some_hosts) names.push_back(hosts[host]);
  return names;
}

std::vector<int> Fabric::find(const std::vector<std::string>& names) const {
  if (names.empty()) return {};
  std::unordered_multimap<std::string, int> by_short_name(hosts.size());
  for (int host = 0; host < std::ssize(hosts); ++host) by_short_name.emplace(short_name(lower_case(hosts[host])), host);
  const auto index_of = [&](const std::string& name) {
    const std::string wanted = lower_case(name) + '.';
    std::vector<int> matches;
    for (auto [at, end] = by_short_name.equal_range(short_name(lower_case(name))); at != end; ++at) {
      if (hosts[at->second] == name) return at->second;
      const std::string known = lower_case(hosts[at->second]) + '.';
      if (known.starts_with(wanted) || wanted.starts_with(known)) matches.push_back(at->second);
    }
    return matches.size() == 1 ? matches.front() : -1;
  };
  std::vector<int> found(names.size());
  std::ranges::transform(names, found.begin(), index_of);
  return found;
}

std::vector<int> Fabric::find_similar(const std::vector<std::string>& names) const {
  if (names.empty()) return {};
  const auto stem_of = [](const std::string& name) { return without_leading_zeros(short_name(lower_case(name))); };
  std::unordered_map<std::string, int> by_stem(hosts.size());
  for (int host = 0; host < std::ssize(hosts); ++host) by_stem.emplace(stem_of(hosts[host]), host);
  std::vector<int> found;
  for (const std::string& name : names) {
    const auto similar = by_stem.find(stem_of(name));
    found.push_back(similar != by_stem.end() ? similar->second : -1);
  }
  return found;
}

}  // namespace ringside::topology
