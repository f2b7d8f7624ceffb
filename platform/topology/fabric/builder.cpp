#include "platform/topology/fabric/builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

/// Enough to list every host on each of eight rails.
constexpr std::size_t kMaxNames = 8 * Fabric::kMaxHosts;
constexpr int kUnknownLevel = -1;

/// Returns a member that was there twice, or -1.
int sort_without_repeats(std::vector<int>& members) {
  std::ranges::sort(members);
  const auto repeat = std::ranges::adjacent_find(members);
  const int repeated = repeat == members.end() ? -1 : *repeat;
  members.erase(std::unique(repeat, members.end()), members.end());
  return repeated;
}

}  // namespace

int FabricBuilder::Groups::mention(const std::string& name, int line, bool imply) {
  const auto [found, is_new] = by_name_.try_emplace(name, static_cast<int>(entries_.size()));
  if (is_new) {
    builder_.check_name(name, line);
    if (entries_.size() == Fabric::kMaxHosts)
      builder_.refuse(line, "the fabric has more groups than the limit of {}", Fabric::kMaxHosts);
    hierarchy_.groups.push_back({.name = name, .level = kUnknownLevel});
    entries_.push_back({.origin = {builder_.file_, line}});
  }
  entries_[found->second].implied = entries_[found->second].implied || imply;
  return found->second;
}

int FabricBuilder::Groups::define(const std::string& name, int line) {
  const int group = mention(name, line);
  Entry& entry = entries_[group];
  if (entry.defined) {
    builder_.refuse(line, "duplicate {} {}: it is already defined at {}", noun_, base::printable(name),
                    builder_.describe(entry.origin));
  }
  entry.defined = true;
  entry.origin = {builder_.file_, line};
  return group;
}

void FabricBuilder::Groups::add_child(int parent, int child) { hierarchy_.groups[parent].children.push_back(child); }

void FabricBuilder::Groups::add_host(int group, int host, int line) {
  if (this == &builder_.domains_) {
    const int earlier = std::exchange(builder_.domain_of_[host], group);
    if (earlier >= 0 && earlier != group) {
      builder_.refuse(line, "duplicate host {}: it is already in block {}, at {}",
                      base::printable(builder_.fabric_.hosts[host]), base::printable(hierarchy_.groups[earlier].name),
                      builder_.describe(entries_[earlier].origin));
    }
  }
  hierarchy_.groups[group].hosts.push_back(host);
}

/// Where the name is taken by a group elsewhere in the hierarchy, it gets its parent's name before it, or else a
/// number.
int FabricBuilder::Groups::group_in_path(const std::string& name, std::size_t tier, int parent, int line) {
  std::string candidate = name;
  for (int attempt = 2;; ++attempt) {
    const auto known = std::ssize(entries_);
    const int group = mention(candidate, line, true);
    Entry& entry = entries_[group];
    if (group == known) entry.tier = tier;
    if (entry.tier == tier && (parent < 0 || entry.parent < 0 || entry.parent == parent)) return group;
    candidate =
        attempt == 2 && parent >= 0 ? hierarchy_.groups[parent].name + '-' + name : fmt::format("{}-{}", name, attempt);
  }
}

void FabricBuilder::Groups::add_path(int host, const std::vector<std::string>& path, int line) {
  int parent = -1;
  for (std::size_t tier = path.size(); const std::string& name : path) {
    --tier;
    if (name.empty()) continue;
    const int group = group_in_path(name, tier, parent, line);
    if (parent >= 0 && entries_[group].parent < 0) {
      entries_[group].parent = parent;
      add_child(parent, group);
    }
    parent = group;
  }
  if (parent >= 0) add_host(parent, host, line);
}

void FabricBuilder::Groups::set_level(int group, std::vector<int>& trail) {
  Hierarchy::Group& own = hierarchy_.groups[group];
  if (own.level != kUnknownLevel) return;
  const auto again = std::ranges::find(trail, group);
  if (again != trail.end()) {
    std::string cycle;
    for (auto step = again; step != trail.end(); ++step) cycle += hierarchy_.groups[*step].name + " > ";
    builder_.refuse_at(
        entries_[trail.back()].origin,
        fmt::format("there is a cycle, in which a {} lies below itself: {}", noun_, base::printable(cycle + own.name)));
  }
  int level = 0;
  trail.push_back(group);
  const bool too_deep = trail.size() > Hierarchy::kMaxLevels;
  for (const int child : own.children) {
    if (!too_deep) set_level(child, trail);
    level = std::max(level, too_deep ? Hierarchy::kMaxLevels : hierarchy_.groups[child].level + 1);
  }
  trail.pop_back();
  if (level >= Hierarchy::kMaxLevels) {
    builder_.refuse_at(entries_[group].origin,
                       fmt::format("{} {} is in a cycle, or in a chain longer than the limit of {} levels", noun_,
                                   base::printable(own.name), Hierarchy::kMaxLevels));
  }
  own.level = level;
}

Hierarchy FabricBuilder::Groups::finish() {
  for (std::size_t index = 0; Hierarchy::Group & group : hierarchy_.groups) {
    const Entry& entry = entries_[index++];
    if (!entry.defined && !entry.implied)
      builder_.refuse_at(entry.origin, fmt::format("{} {} is undefined: it is named here, but nothing defines it",
                                                   noun_, base::printable(group.name)));
    const int child = sort_without_repeats(group.children);
    const int host = sort_without_repeats(group.hosts);
    if (host < 0 && child < 0) continue;
    builder_.fabric_.warnings.push_back(
        fmt::format("{}: duplicate {} in {} {}", builder_.describe(entry.origin),
                    base::printable(host >= 0 ? builder_.fabric_.hosts[host] : hierarchy_.groups[child].name), noun_,
                    base::printable(group.name)));
  }
  std::vector<int> trail;
  for (int group = 0; group < std::ssize(entries_); ++group) set_level(group, trail);
  return std::move(hierarchy_);
}

std::string FabricBuilder::enter(const std::string& file) {
  std::string previous = files_[file_];
  file_ = static_cast<int>(files_.size());
  files_.push_back(file);
  return previous;
}

std::string FabricBuilder::describe(Origin origin) const {
  return fmt::format("{}:{}", files_[origin.file], origin.line);
}

void FabricBuilder::refuse_at(Origin origin, const std::string& cause) const {
  throw InputError(fmt::format("{}: {}", describe(origin), cause));
}

void FabricBuilder::warn(int line, const std::string& warning) {
  fabric_.warnings.push_back(fmt::format("{}: {}", describe({file_, line}), warning));
}

void FabricBuilder::check_name(const std::string& name, int line) const {
  if (name.empty()) refuse(line, "a name is missing or empty");
  if (name.size() > kLongestName)
    refuse(line, "the name '{}' is over {} bytes long", base::excerpt(name), kLongestName);
}

int FabricBuilder::host(const std::string& name, int line) {
  const auto [found, is_new] = hosts_.try_emplace(name, static_cast<int>(hosts_.size()));
  if (is_new) {
    check_name(name, line);
    if (hosts_.size() > Fabric::kMaxHosts)
      refuse(line, "the fabric has more hosts than the limit of {}", Fabric::kMaxHosts);
    fabric_.hosts.push_back(name);
    host_origins_.push_back({file_, line});
    domain_of_.push_back(-1);
  }
  return found->second;
}

int FabricBuilder::new_host(const std::string& name, int line) {
  const std::size_t known = hosts_.size();
  const int index = host(name, line);
  if (hosts_.size() == known)
    refuse(line, "duplicate host {}: it is already listed at {}", base::printable(name),
           describe(host_origins_[index]));
  return index;
}

std::vector<std::string> FabricBuilder::expand(std::string_view list, int line) {
  std::vector<std::string> names;
  try {
    names = expand_hostlist(list);
  } catch (const InputError& error) {
    refuse(line, "{}", error.what());
  }
  if ((expanded_ += names.size()) > kMaxNames)
    refuse(line, "the host lists add up to more names than the limit of {}", kMaxNames);
  return names;
}

std::vector<int> FabricBuilder::hosts(std::string_view list, int line) {
  if (const auto mark = base::unicode_mark_in(list)) {
    refuse(line, "the host list '{}' has the character U+{:04X}, which no host's name has", base::excerpt(list),
           static_cast<unsigned>(*mark));
  }
  std::vector<int> all;
  for (const std::string& name : expand(list, line)) all.push_back(host(name, line));
  return all;
}

void FabricBuilder::mark_unavailable(const std::string& name, const std::string& reason) {
  if (reason.empty()) return;
  if (const auto found = hosts_.find(name); found != hosts_.end()) fabric_.unavailable.emplace(found->second, reason);
}

void FabricBuilder::set_block_sizes(const std::vector<std::string>& sizes, int line) {
  fabric_.block_sizes.clear();
  for (const std::string& text : sizes) {
    const int size = base::parse_integer(base::trim(text)).value_or(0);
    const int last = fabric_.block_sizes.empty() ? 0 : fabric_.block_sizes.back();
    if (size <= last || (last > 0 && (size % last != 0 || !std::has_single_bit(static_cast<unsigned>(size / last))))) {
      refuse(line, "'{}' is no block size: each must be positive, and the one before times a power of two",
             base::excerpt(text));
    }
    fabric_.block_sizes.push_back(size);
  }
}

Fabric FabricBuilder::finish() {
  fabric_.switches = switches_.finish();
  fabric_.domains = domains_.finish();
  if (fabric_.hosts.empty()) {
    refuse_at({0, 1}, fabric_.block_sizes.empty() ? "it describes no hosts"
                                                  : "it has BlockSizes but no blocks, so it describes no hosts");
  }
  std::vector<bool> placed(fabric_.hosts.size());
  for (const Hierarchy::Group& group : fabric_.switches.groups) {
    for (const int host : group.hosts) placed[host] = true;
  }
  const auto astray = indices_where(placed.size(), [&](int host) { return !placed[host] && domain_of_[host] < 0; });
  if (!astray.empty())
    fabric_.warnings.push_back(
        fmt::format("{} gives no position for {}", files_.front(), brief_hostlist(fabric_.names_of(astray))));
  return std::move(fabric_);
}

}  // namespace ringside::topology
