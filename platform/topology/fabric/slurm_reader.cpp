#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"

namespace ringside::topology {
namespace {

/// By lower-case key.
using Fields = std::map<std::string, std::string>;

void add_switch(FabricBuilder& builder, const std::string& name, const std::string& nodes, const std::string& children,
                int line) {
  if (!nodes.empty() && !children.empty())
    builder.refuse(line, "switch {} has both nodes and switches, which Slurm forbids", base::excerpt(name));
  FabricBuilder::Groups& switches = builder.switches();
  const int group = name == kNoTopology && children.empty() ? -1 : switches.define(name, line);
  for (const int host : builder.hosts(nodes, line)) {
    if (group >= 0) switches.add_host(group, host, line);
  }
  for (const std::string& child : builder.expand(children, line)) {
    if (child != kNoTopology) switches.add_child(group, switches.mention(child, line));
  }
}

void add_block(FabricBuilder& builder, const std::string& name, const std::string& nodes, int line) {
  const int block = builder.domains().define(name, line);
  for (const int host : builder.hosts(nodes, line)) builder.domains().add_host(block, host, line);
}

Fields fields_of(std::string_view text, const FabricBuilder& builder, int line) {
  Fields fields;
  while (!(text = base::trim(text)).empty()) {
    const std::string_view key = text.substr(0, text.find_first_of("= \t"));
    const std::string_view rest = base::trim(text.substr(key.size()));
    if (key.empty() || !rest.starts_with('='))
      builder.refuse(line, "expected Key=value, but found '{}'", base::excerpt(text));
    text = base::trim(rest.substr(1));
    const bool quoted = text.starts_with('"');
    const std::size_t end = quoted ? text.find('"', 1) : std::min(text.find_first_of(" \t"), text.size());
    if (end == std::string_view::npos) builder.refuse(line, "a quotation mark is not closed");
    std::string_view value = quoted ? text.substr(1, end - 1) : text.substr(0, end);
    // "Nodes= LinkSpeed=1" has no nodes.
    if (!quoted && value.find('=') != std::string_view::npos && rest[1] != value.front()) {
      value = {};
    } else {
      text.remove_prefix(end + (quoted ? 1 : 0));
    }
    if (!fields.emplace(base::lower_case(key), value == "(null)" ? "" : value).second)
      builder.refuse(line, "duplicate key {}", base::excerpt(key));
  }
  return fields;
}

void read_unavailable_comments(const base::Source& source, FabricBuilder& builder) {
  for (int number = 0; const std::string_view line : source.lines()) {
    ++number;
    const std::size_t hash = line.find('#');
    const std::vector<std::string_view> said = base::words(hash == std::string_view::npos ? "" : line.substr(hash + 1));
    if (said.size() < 3 || base::lower_case(fmt::format("# {} {} ", said[0], said[1])) != kUnavailableComment) continue;
    const std::string reason =
        said.size() == 3 ? "unavailable" : fmt::format("{}", fmt::join(said.begin() + 3, said.end(), " "));
    for (const std::string& name : builder.expand(said[2], number)) {
      if (!builder.has_host(name))
        builder.refuse(number, "{} is marked as unavailable, but no host has that very name", base::excerpt(name));
      builder.mark_unavailable(name, reason);
    }
  }
}

class ConfReader {
 public:
  explicit ConfReader(FabricBuilder& builder) : builder_(builder) {}

  void read(const base::Source& source) {
    std::string joined;
    int first = 1;
    for (int number = 0; const std::string_view line : source.lines()) {
      ++number;
      if (joined.empty()) first = number;
      std::size_t comment = line.find('#');
      while (comment != std::string_view::npos && comment > 0 && line[comment - 1] == '\\')
        comment = line.find('#', comment + 1);
      const std::string_view text = line.substr(0, comment);
      const bool continues = base::trim(text).ends_with('\\');
      joined += continues ? text.substr(0, text.rfind('\\')) : text;
      if (!continues) take(source, std::exchange(joined, {}), first);
    }
    take(source, joined, first);
    read_unavailable_comments(source, builder_);
  }

 private:
  static constexpr std::size_t kMaxIncludes = 1000;

  void take(const base::Source& source, std::string text, int line) {
    std::erase(text, '\\');
    const std::vector<std::string_view> start = base::words(std::string_view(text).substr(0, 100));
    if (start.empty()) return;
    if (base::lower_case(start.front()) == "include")
      return include(source, base::trim(base::trim(text).substr(start.front().size())), line);
    Fields fields = fields_of(text, builder_, line);
    const auto field = [&](const char* key) {
      const auto entry = fields.extract(key);
      return entry ? entry.mapped() : "";
    };
    // scontrol, which prints levels, lists the nodes below every switch; and it may add fields.
    const bool from_scontrol =
        fields.contains("level") || fields.contains("blockindex") || fields.contains("aggregatedblock");
    if (from_scontrol && fields.contains("blocksize")) note_block_size(field("blocksize"), line);
    if (fields.contains("switchname")) {
      const std::string children = field("switches");
      const std::string nodes = field("nodes");
      add_switch(builder_, field("switchname"), from_scontrol && !children.empty() ? "" : nodes, children, line);
      fields.erase("linkspeed");
    } else if (fields.contains("blockname")) {
      add_block(builder_, field("blockname"), field("nodes"), line);
    } else if (fields.contains("ringname")) {
      builder_.refuse(line, "Slurm's ring topology has no switches or blocks, so it cannot be used");
    }
    if (fields.contains("blocksizes")) builder_.set_block_sizes(builder_.expand(field("blocksizes"), line), line);
    if (!fields.empty() && !from_scontrol) {
      builder_.refuse(line,
                      "unknown or misplaced key '{}': expected SwitchName with Nodes or Switches, "
                      "BlockName with Nodes, or BlockSizes",
                      base::excerpt(fields.begin()->first));
    }
  }

  void note_block_size(const std::string& size, int line) {
    if (!block_sizes_.insert(base::parse_integer(size).value_or(0)).second) return;
    std::vector<std::string> sizes;
    sizes.reserve(block_sizes_.size());
    for (const int known : block_sizes_) sizes.push_back(std::to_string(known));
    builder_.set_block_sizes(sizes, line);
  }

  void include(const base::Source& source, std::string_view name, int line) {
    if (name.size() > 1 && name.starts_with('"') && name.ends_with('"')) name = name.substr(1, name.size() - 2);
    const std::filesystem::path path = std::filesystem::path(source.name()).parent_path() / name;
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error))
      builder_.refuse(line, "cannot include {}: {}", base::printable(path.string()),
                      error ? error.message() : "it is not a file");
    if (!included_.insert(std::filesystem::canonical(path, error)).second || included_.size() > kMaxIncludes) {
      builder_.refuse(line, "{} is included twice, in a cycle, or after the limit of {} files",
                      base::printable(path.string()), kMaxIncludes);
    }
    const std::string outer = builder_.enter(path);
    read(base::Source::load(path));
    builder_.enter(outer);
  }

  FabricBuilder& builder_;
  std::set<std::filesystem::path> included_;
  std::set<int> block_sizes_;
};

std::string list_of(const base::Node& node) {
  std::string list;
  for (const std::string& text : node.texts()) list += (list.empty() ? "" : ",") + text;
  return list;
}

/// A switch or a block may be empty, but not because a key is misspelt.
void check_keys(const base::Node& entry, const char* kind, const FabricBuilder& builder) {
  if (entry.has("nodes") || entry.has("children")) return;
  for (const base::Node& field : entry.items) {
    if (field.key != kind)
      builder.refuse(field.line, "unknown key '{}': expected {} with nodes or children", base::excerpt(field.key),
                     kind);
  }
}

/// The default topology if it is of this kind, or else the first that is.
const base::Node* topology_of_kind(const base::Node& document, const char* kind, FabricBuilder& builder) {
  const base::Node* chosen = nullptr;
  const auto is_default = [](const base::Node& topology) {
    return base::lower_case(topology["cluster_default"].text) == "true";
  };
  int count = 0;
  for (const base::Node& topology : document.items) {
    if (!topology.has(kind)) continue;
    ++count;
    if (chosen == nullptr || (is_default(topology) && !is_default(*chosen))) chosen = &topology;
  }
  if (count > 1)
    builder.warn(chosen->line, fmt::format("of {} {} topologies, only {} is read", count, kind,
                                           base::excerpt((*chosen)["topology"].text)));
  return chosen != nullptr ? &(*chosen)[kind] : nullptr;
}

}  // namespace

void read_slurm_conf(const base::Source& source, FabricBuilder& builder) { ConfReader(builder).read(source); }

void read_slurm_yaml(const base::Source& source, const base::Node& document, FabricBuilder& builder) {
  const base::Node* tree = topology_of_kind(document, "tree", builder);
  const base::Node* block = topology_of_kind(document, "block", builder);
  if (tree == nullptr && block == nullptr)
    builder.refuse(document.line, "it has no tree or block topology, and the other kinds cannot be used");
  if (tree != nullptr) {
    for (const base::Node& entry : (*tree)["switches"].items) {
      check_keys(entry, "switch", builder);
      add_switch(builder, entry["switch"].text, list_of(entry["nodes"]), list_of(entry["children"]), entry.line);
    }
  }
  if (block != nullptr) {
    for (const base::Node& entry : (*block)["blocks"].items) {
      check_keys(entry, "block", builder);
      add_block(builder, entry["block"].text, list_of(entry["nodes"]), entry.line);
    }
    builder.set_block_sizes((*block)["block_sizes"].texts(), (*block)["block_sizes"].line);
  }
  read_unavailable_comments(source, builder);
}

}  // namespace ringside::topology
