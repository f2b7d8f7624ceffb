#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "platform/base/text.hpp"
#include "platform/base/yaml_writer.hpp"
#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

/// A switch or a block as Slurm takes it.
struct Unit {
  std::string name{};
  /// Its name in the fabric, if that had to change.
  std::string original{};
  std::string list{};
  bool lists_switches = false;
};

/// Hands out names that Slurm accepts, each once. Names that it accepts as they are stay.
class Namer {
 public:
  explicit Namer(const Hierarchy& hierarchy) {
    for (const Hierarchy::Group& group : hierarchy.groups) taken_.insert(group.name);
  }

  Unit unit_for(const std::string& name) {
    return name != kNoTopology && mended(name) == name ? Unit{.name = name}
                                                       : Unit{.name = fresh(name), .original = name};
  }

  std::string fresh(const std::string& wish) {
    std::string name = mended(wish);
    std::string start = name.substr(0, kLongest - 8);
    start.resize(base::utf8_length(start));
    while (!taken_.insert(name).second) name = fmt::format("{}-{}", start, ++clashes_);
    return name;
  }

 private:
  static constexpr std::size_t kLongest = 64;

  static std::string mended(std::string name) {
    if (!base::is_plain_name(name) || name.size() > kLongest)
      std::ranges::replace_if(
          name, [](char c) { return !base::is_plain_in_name(c); }, '_');
    // Long cloud identifiers differ at their ends.
    if (name.size() > kLongest) name.erase(0, name.size() - kLongest);
    const std::size_t digits = name.size() - (name.find_last_not_of("0123456789") + 1);
    if (digits > 18) name.back() = '_';  // Slurm's parser would overflow.
    return name;
  }

  std::unordered_set<std::string> taken_;
  int clashes_ = 0;
};

/// Parents come before their children, and branches with no hosts are left out.
std::vector<Unit> tree_units(const Fabric& fabric) {
  require_plain_names(fabric.hosts);
  const Hierarchy network = fabric.network();
  Namer namer(network);
  std::vector<std::string> names(network.groups.size());
  std::vector<Unit> units;
  for (int level = 0, levels = network.levels(); level < levels; ++level) {
    for (std::size_t index = network.groups.size(); index-- > 0;) {
      const Hierarchy::Group& group = network.groups[index];
      if (group.level != level) continue;
      std::vector<std::string> children;
      for (const int child : group.children) {
        if (!names[child].empty()) children.push_back(names[child]);
      }
      if (children.empty() && group.hosts.empty()) continue;
      Unit unit = namer.unit_for(group.name);
      unit.list = compress_hostlist(fabric.names_of(group.hosts));
      if (!children.empty()) {
        // A Slurm switch has nodes or switches, never both.
        if (!group.hosts.empty()) {
          children.push_back(namer.fresh(unit.name + "-nodes"));
          units.push_back({.name = children.back(), .list = unit.list});
        }
        unit.list = compress_hostlist(children);
        unit.lists_switches = true;
      }
      names[index] = units.emplace_back(std::move(unit)).name;
    }
  }
  std::ranges::reverse(units);
  const auto leaves = network.groups_by_host(fabric.hosts.size());
  const auto astray = indices_where(leaves.size(), [&](int host) { return leaves[host].empty(); });
  if (!astray.empty()) units.push_back({.name = kNoTopology, .list = compress_hostlist(fabric.names_of(astray))});
  return units;
}

std::vector<Unit> block_units(const Fabric& fabric, const BlockRow& row) {
  require_plain_names(fabric.hosts);
  Namer namer(fabric.domains.groups.empty() ? fabric.switches : fabric.domains);
  std::vector<Unit> units;
  for (const BlockRow::Block& block : row.blocks) {
    Unit unit = block.name.empty() ? Unit{.name = namer.fresh("padding")} : namer.unit_for(block.name);
    unit.list = compress_hostlist(fabric.names_of(block.hosts));
    units.push_back(std::move(unit));
  }
  return units;
}

std::string comment_text(const std::string& text) {
  std::string shown = base::printable(text);
  // A backslash would join the next line to the comment, and YAML ends lines at some other characters too.
  std::ranges::replace_if(
      shown, [](char c) { return c == '\\' || static_cast<unsigned char>(c) > 0x7f; }, '?');
  return shown;
}

std::string renaming_comment(const Unit& unit) {
  return unit.original.empty() ? "" : fmt::format("# {}={}\n", unit.name, comment_text(unit.original));
}

std::string unavailable_comments(const Fabric& fabric) {
  std::string text;
  for (const auto& [reason, names] : fabric.unavailable_by_reason())
    text += fmt::format("{}{} {}\n", kUnavailableComment, compress_hostlist(names), comment_text(reason));
  return text;
}

}  // namespace

std::string slurm_tree_conf(const Fabric& fabric) {
  std::string text = unavailable_comments(fabric);
  for (const Unit& unit : tree_units(fabric))
    text += fmt::format("{}SwitchName={} {}={}\n", renaming_comment(unit), unit.name,
                        unit.lists_switches ? "Switches" : "Nodes", unit.list);
  return text;
}

std::string slurm_block_conf(const Fabric& fabric) {
  const BlockRow row = block_row_of(fabric);
  std::string text = unavailable_comments(fabric);
  for (const Unit& unit : block_units(fabric, row))
    text += fmt::format("{}BlockName={}{}\n", renaming_comment(unit), unit.name,
                        unit.list.empty() ? "" : " Nodes=" + unit.list);
  return text + fmt::format("BlockSizes={}\n", fmt::join(row.sizes, ","));
}

std::string slurm_yaml(const Fabric& fabric) {
  // The emitter has no comments, so they stand above the document.
  std::string comments = unavailable_comments(fabric);
  const auto entries = [&](const char* kind, const std::vector<Unit>& units) {
    base::YamlValue list = base::YamlValue::array();
    for (const Unit& unit : units) {
      comments += renaming_comment(unit);
      base::YamlValue& entry = list.emplace_back(base::YamlValue{{kind, unit.name}});
      if (!unit.list.empty()) entry[unit.lists_switches ? "children" : "nodes"] = unit.list;
    }
    return list;
  };
  const bool has_tree = !fabric.switches.groups.empty() || fabric.domains.groups.empty();
  base::YamlValue topologies = base::YamlValue::array();
  if (has_tree) {
    base::YamlValue& tree =
        topologies.emplace_back(base::YamlValue{{"topology", "tree"}, {"cluster_default", true}})["tree"];
    tree["switches"] = entries("switch", tree_units(fabric));
  }
  if (!fabric.domains.groups.empty()) {
    const BlockRow row = block_row_of(fabric);
    base::YamlValue& block =
        topologies.emplace_back(base::YamlValue{{"topology", "block"}, {"cluster_default", !has_tree}})["block"];
    block["block_sizes"] = row.sizes;
    block["blocks"] = entries("block", block_units(fabric, row));
  }
  return comments + base::yaml_text(topologies);
}

}  // namespace ringside::topology
