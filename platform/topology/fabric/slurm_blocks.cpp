#include <algorithm>
#include <bit>
#include <climits>
#include <cstdint>
#include <map>

#include <ringside/error.hpp>

#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

using Block = BlockRow::Block;
/// Indices of blocks, and -1 for a place that is only filled.
using Run = std::vector<int>;

/// Each top-level domain in the file's order, those with no hosts too.
std::vector<Block> blocks_as_given(const Fabric& fabric) {
  std::vector<Block> blocks;
  std::vector<bool> is_taken(fabric.hosts.size());
  for (const int root : fabric.domains.roots()) {
    Block& block = blocks.emplace_back(Block{fabric.domains.groups[root].name, fabric.domains.hosts_below(root)});
    std::erase_if(block.hosts, [&](int host) { return is_taken[host]; });
    for (const int host : block.hosts) is_taken[host] = true;
  }
  return blocks;
}

std::vector<Block> blocks_in_ring_order(const Fabric& fabric) {
  const Hierarchy& hierarchy = fabric.domains.groups.empty() ? fabric.switches : fabric.domains;
  const std::vector<int> hosts = order_hosts(fabric, fabric.all_hosts());
  const std::vector<Tier> tiers = tiers_of(hierarchy, fabric.hosts.size(), hosts);
  const auto holders = hierarchy.groups_by_host(fabric.hosts.size());
  std::vector<Block> blocks;
  std::map<int, std::size_t> block_of_group;
  for (std::size_t place = 0; place < hosts.size(); ++place) {
    const std::vector<int>& own = holders[hosts[place]];
    if (own.empty()) continue;
    const Tier& tier = &hierarchy == &fabric.domains ? tiers.back() : tiers.front();
    const int group = tier.group[place] >= 0 ? tier.group[place] : own.front();
    const auto [found, is_new] = block_of_group.try_emplace(group, blocks.size());
    if (is_new) blocks.push_back({.name = hierarchy.groups[group].name});
    blocks[found->second].hosts.push_back(hosts[place]);
  }
  for (Block& block : blocks) std::ranges::sort(block.hosts);
  return blocks;
}

/// Each run starts at a multiple of its length, rounded up to a power of two. The longest go first, to leave no gaps.
Run join_runs(std::vector<Run> runs) {
  const auto width = [](const Run& run) { return std::bit_ceil(run.size()); };
  std::ranges::stable_sort(runs, std::greater(), width);
  Run joined;
  std::size_t start = 0;
  for (const Run& run : runs) {
    if (start + run.size() > Fabric::kMaxHosts) throw InputError("the switches are too uneven to be written as blocks");
    joined.resize(start, -1);
    joined.insert(joined.end(), run.begin(), run.end());
    start += width(run);
  }
  return joined;
}

/// Orders and pads the blocks so that no larger block has part of one switch's blocks and part of another's.
std::vector<Block> aligned_to_switches(const Fabric& fabric, const std::vector<Block>& blocks) {
  std::vector<int> hosts;
  std::vector<int> block_of_place;
  std::map<int, Run> runs;
  for (int block = 0; block < std::ssize(blocks); ++block) {
    hosts.insert(hosts.end(), blocks[block].hosts.begin(), blocks[block].hosts.end());
    block_of_place.resize(hosts.size(), block);
    runs[block] = {block};
  }
  DisjointSets sets(blocks.size());
  const auto join_sets = [&] {
    std::map<int, std::vector<Run>> parts;
    for (auto& [first, run] : runs) parts[sets.find(first)].push_back(std::move(run));
    runs.clear();
    for (auto& [first, own] : parts) runs[first] = join_runs(std::move(own));
  };
  for (const Tier& tier : tiers_of(fabric.switches, fabric.hosts.size(), hosts)) {
    for (std::size_t place = 0; place < hosts.size(); ++place)
      sets.join(block_of_place[place], block_of_place[tier.first[place]]);
    join_sets();
  }
  for (int block = 0; block < std::ssize(blocks); ++block) sets.join(0, block);
  join_sets();
  std::vector<Block> row;
  for (const int block : runs.at(0)) row.push_back(block >= 0 ? blocks[block] : Block{});
  return row;
}

}  // namespace

BlockRow block_row_of(const Fabric& fabric) {
  const bool is_given =
      !fabric.domains.groups.empty() && (!fabric.block_sizes.empty() || fabric.switches.groups.empty());
  const std::vector<Block> blocks = is_given ? blocks_as_given(fabric) : blocks_in_ring_order(fabric);
  std::size_t smallest = SIZE_MAX;
  for (const Block& block : blocks) {
    if (!block.hosts.empty()) smallest = std::min(smallest, block.hosts.size());
  }
  if (smallest == SIZE_MAX)
    throw InputError("no host of the fabric is in an NVLink domain or on a switch, so it has no blocks");
  BlockRow row{is_given ? blocks : aligned_to_switches(fabric, blocks), fabric.block_sizes};
  if (!row.sizes.empty()) return row;
  for (std::size_t times = 1; times <= row.blocks.size() && smallest * times <= INT_MAX; times *= 2)
    row.sizes.push_back(static_cast<int>(smallest * times));
  return row;
}

}  // namespace ringside::topology
