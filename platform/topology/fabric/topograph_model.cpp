#include <map>

#include "platform/topology/fabric/formats.hpp"

namespace ringside::topology {
namespace {

/// Some versions of the format list entries that have a `name`, and others map names to entries.
const std::string& name_of(const base::Node& entry) { return entry.key.empty() ? entry["name"].text : entry.key; }

std::vector<std::string> domain_of(const base::Node& entry) {
  for (const base::Node* labels : {&entry["annotations"], &entry["labels"], &entry["attributes"], &entry}) {
    if (auto path = domain_in_labels(*labels); !path.empty()) return path;
  }
  return {};
}

}  // namespace

void read_topograph_model(const base::Node& document, FabricBuilder& builder) {
  FabricBuilder::Groups& switches = builder.switches();
  const auto hosts_of = [&](const base::Node& entry) {
    std::vector<int> hosts;
    for (const std::string& list : entry["nodes"].texts()) {
      for (const int host : builder.hosts(list, entry["nodes"].line)) hosts.push_back(host);
    }
    return hosts;
  };
  std::map<int, std::pair<std::vector<std::string>, int>> domains;
  const auto note_domain = [&](int host, const base::Node& entry) {
    std::vector<std::string> path = domain_of(entry);
    if (path.empty()) return;
    const auto [earlier, is_first] = domains.try_emplace(host, path, entry.line);
    // A second, different domain is passed on too, so that the builder refuses it.
    if (is_first || earlier->second.first != path) builder.domains().add_path(host, path, entry.line);
  };

  std::map<std::string, std::pair<int, int>> switch_of_block;
  for (const base::Node& entry : document["switches"].items) {
    const int group = switches.define(name_of(entry), entry.line);
    for (const std::string& list : entry["switches"].texts()) {
      // A leaf needs no entry of its own.
      for (const std::string& child : builder.expand(list, entry["switches"].line))
        switches.add_child(group, switches.mention(child, entry["switches"].line, true));
    }
    for (const int host : hosts_of(entry)) switches.add_host(group, host, entry.line);
    for (const std::string& block : entry["capacity_blocks"].texts())
      switch_of_block[block] = {group, entry["capacity_blocks"].line};
  }
  for (const char* section : {"blocks", "capacity_blocks"}) {
    for (const base::Node& block : document[section].items) {
      const auto holder = switch_of_block.extract(name_of(block));
      const std::string& named = block["switch"].text;
      int group = holder ? holder.mapped().first : -1;
      if (!holder && !named.empty()) group = switches.mention(named, block["switch"].line);
      for (const int host : hosts_of(block)) {
        if (group >= 0) switches.add_host(group, host, block.line);
        note_domain(host, block);
      }
    }
  }
  for (const auto& [block, holder] : switch_of_block)
    builder.refuse(holder.second, "capacity block {} is undefined", block);
  for (const base::Node& node : document["nodes"].items) note_domain(builder.host(name_of(node), node.line), node);
}

}  // namespace ringside::topology
