
#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"

namespace ringside::topology {
namespace {

using nlohmann::json;

constexpr int kFabricVersion = 1;

json names_of(const Hierarchy& hierarchy, const std::vector<int>& groups) {
  json names = json::array();
  for (const int group : groups) names.push_back(hierarchy.groups[group].name);
  return names;
}

json groups_json(const Hierarchy& hierarchy) {
  json groups = json::array();
  for (const Hierarchy::Group& group : hierarchy.groups)
    groups.push_back({{"name", group.name}, {"level", group.level}, {"children", names_of(hierarchy, group.children)}});
  return groups;
}

void read_groups(const base::Node& list, FabricBuilder::Groups& groups) {
  for (const base::Node& entry : list.items) groups.define(entry["name"].text, entry.line);
  for (const base::Node& entry : list.items) {
    for (const base::Node& child : entry["children"].items)
      groups.add_child(groups.mention(entry["name"].text, entry.line), groups.mention(child.text, child.line));
  }
}

}  // namespace

std::string fabric_json(const Fabric& fabric) {
  const auto leaves = fabric.switches.groups_by_host(fabric.hosts.size());
  const auto domains = fabric.domains.groups_by_host(fabric.hosts.size());
  json hosts = json::array();
  for (std::size_t host = 0; host < fabric.hosts.size(); ++host) {
    const auto mark = fabric.unavailable.find(static_cast<int>(host));
    hosts.push_back(
        {{"name", fabric.hosts[host]},
         {"unavailable", mark == fabric.unavailable.end() ? json() : json(mark->second)},
         {"leaves", names_of(fabric.switches, leaves[host])},
         {"domain", domains[host].empty() ? json() : json(fabric.domains.groups[domains[host].front()].name)}});
  }
  json document{{"fabric_version", kFabricVersion},
                {"switches", groups_json(fabric.switches)},
                {"domains", groups_json(fabric.domains)},
                {"block_sizes", fabric.block_sizes},
                {"warnings", fabric.warnings}};
  document["hosts"] = std::move(hosts);
  return base::json_text(document);
}

void read_fabric_json(const base::Node& document, FabricBuilder& builder) {
  const base::Node& version = document["fabric_version"];
  if (base::parse_integer(version.text) != kFabricVersion) {
    builder.refuse(version.line, "it has fabric_version {}, and this Ringside reads version {}",
                   base::excerpt(version.text), kFabricVersion);
  }
  read_groups(document["switches"], builder.switches());
  read_groups(document["domains"], builder.domains());
  for (const base::Node& entry : document["hosts"].items) {
    const int host = builder.new_host(entry["name"].text, entry.line);
    const std::string& reason = entry["unavailable"].text;
    if (reason != "false") builder.mark_unavailable(entry["name"].text, reason);
    for (const base::Node& leaf : entry["leaves"].items)
      builder.switches().add_host(builder.switches().mention(leaf.text, leaf.line), host, leaf.line);
    const base::Node& domain = entry["domain"];
    if (!domain.text.empty())
      builder.domains().add_host(builder.domains().mention(domain.text, domain.line), host, domain.line);
  }
  builder.set_block_sizes(document["block_sizes"].texts(), document["block_sizes"].line);
}

}  // namespace ringside::topology
