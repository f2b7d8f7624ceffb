#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <utility>

#include <ringside/error.hpp>

#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/text.hpp"

namespace ringside {
namespace {

constexpr std::string_view kTierLabel = "fabric.topograph.run/tier-";
constexpr const char* kDomainLabel = "accelerator.topograph.run/domain";
constexpr const char* kSubDomainLabel = "accelerator.topograph.run/sub-domain";
constexpr const char* kSlinkyAnnotation = "topology.slinky.slurm.net/spec";

/// Labels that name a node's switches, from the top down.
struct Scheme {
  std::string_view prefix;
  std::array<std::string_view, 4> tiers;
};

constexpr std::array kSchemes{
    Scheme{"network.topology.nvidia.com/", {"", "core", "spine", "leaf"}},
    Scheme{"network.topology.nvidia.com/", {"", "datacenter", "spine", "block"}},
    Scheme{"network.topology.kubernetes.io/", {"", "datacenter", "spine", "block"}},
    Scheme{"topology.k8s.aws/network-node-layer-", {"1", "2", "3", "4"}},
    Scheme{"cloud.google.com/gce-topology-", {"", "cluster", "block", "subblock"}},
    Scheme{"oci.oraclecloud.com/rdma.", {"", "hpc_island_id", "network_block_id", "local_block_id"}}};

using Path = std::vector<std::string>;

std::ptrdiff_t known_tiers(const Path& path) { return std::ssize(path) - std::count(path.begin(), path.end(), ""); }

Path switches_in_labels(const Node& labels, const std::vector<std::string>& tier_labels) {
  Path path;
  for (auto key = tier_labels.rbegin(); key != tier_labels.rend(); ++key) path.push_back(labels[*key].text);
  if (!tier_labels.empty()) return path;
  for (const Node& label : labels.items) {
    const auto tier = label.key.starts_with(kTierLabel)
                          ? parse_integer<std::uint8_t>(std::string_view(label.key).substr(kTierLabel.size()))
                          : std::nullopt;
    if (!tier) continue;
    if (path.size() <= *tier) path.insert(path.begin(), *tier + 1 - path.size(), "");
    path[path.size() - 1 - *tier] = label.text;
  }
  if (known_tiers(path) > 0) return path;
  for (const auto& [prefix, tiers] : kSchemes) {
    Path own(tiers.size());
    for (const Node& label : labels.items) {
      if (!label.key.starts_with(prefix) || label.key.size() == prefix.size()) continue;
      const auto* const tier = std::find(tiers.begin(), tiers.end(), std::string_view(label.key).substr(prefix.size()));
      if (tier != tiers.end()) own[tier - tiers.begin()] = label.text;
    }
    // Two generations share a prefix, so the scheme with most labels present wins.
    if (known_tiers(own) > known_tiers(path)) path = own;
  }
  return path;
}

/// "topo-switch:s1,topo-block:b1". Only a topology's name says which kind it is.
void read_slinky_annotation(std::string_view annotation, Path& switches, Path& domains) {
  for (const std::string_view entry : words(annotation, ", ")) {
    const std::vector<std::string_view> parts = split(entry, ':');
    Path& path = lower_case(parts.front()).find("block") != std::string::npos ? domains : switches;
    if (known_tiers(path) == 0) path.assign(parts.begin() + 1, parts.end());
  }
}

/// What Kubernetes would refuse is hashed, as Topograph hashes long values.
std::string label_value(const std::string& name) {
  const auto alphanumeric = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  const bool fits = name.size() <= 63 && alphanumeric(name.front()) && alphanumeric(name.back()) &&
                    std::all_of(name.begin(), name.end(),
                                [&](char c) { return alphanumeric(c) || c == '-' || c == '_' || c == '.'; });
  if (fits) return name;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("x{:x}", hash);
}

struct Label {
  std::string key;
  /// For each host; null where it has none.
  std::vector<const std::string*> values;
};

/// Widest first. A label has one value, so switches that share hosts go by the first one's name.
std::vector<Label> labels_of(const Fabric& fabric) {
  std::vector<Label> labels;
  const int top_domain = fabric.domains.levels() - 1;
  for (const Tier& tier : nested_tiers(fabric, fabric.switches, fabric.all_hosts())) {
    if (tier.is_domain && tier.level != 0 && tier.level != top_domain) continue;
    const Hierarchy& hierarchy = tier.is_domain ? fabric.domains : fabric.switches;
    const bool is_domain = tier.is_domain && tier.level == top_domain;
    Label& label = labels.emplace_back(Label{!tier.is_domain ? fmt::format("{}{}", kTierLabel, tier.level)
                                             : is_domain     ? kDomainLabel
                                                             : kSubDomainLabel,
                                             {}});
    for (const int group : tier.group) {
      const bool applies = group >= 0 && (is_domain || hierarchy.groups[group].level == tier.level);
      label.values.push_back(applies ? &hierarchy.groups[group].name : nullptr);
    }
  }
  // A domain with no parts is no sub-domain of itself.
  const auto find = [&](const char* key) {
    return std::find_if(labels.begin(), labels.end(), [&](const Label& label) { return label.key == key; });
  };
  if (const auto parts = find(kSubDomainLabel); parts != labels.end()) {
    const auto wholes = find(kDomainLabel);
    for (std::size_t host = 0; host < fabric.hosts.size(); ++host) {
      if (parts->values[host] == wholes->values[host]) parts->values[host] = nullptr;
    }
  }
  return labels;
}

}  // namespace

Path domain_in_labels(const Node& labels) {
  for (const char* key : {kDomainLabel, "accelerator.topology.test/domain", "network.topology.nvidia.com/accelerator",
                          "network.topology.kubernetes.io/accelerator", "nvidia.com/gpu.clique", "nvlink",
                          "topology.k8s.aws/capacity-block-id", "cloud.google.com/gce-topology-subblock"}) {
    if (labels[key].text.empty()) continue;
    return {labels[key].text,
            labels[labels.has(kSubDomainLabel) ? kSubDomainLabel : "accelerator.topology.test/sub-domain"].text};
  }
  return {};
}

void read_kubernetes_nodes(const std::vector<const Node*>& nodes, const std::vector<std::string>& tier_labels,
                           FabricBuilder& builder) {
  for (const Node* node : nodes) {
    const Node& metadata = (*node)["metadata"];
    const int line = metadata.has("name") ? metadata["name"].line : node->line;
    const int host = builder.new_host(metadata["name"].text, line);
    Path switches = switches_in_labels(metadata["labels"], tier_labels);
    Path domains = domain_in_labels(metadata["labels"]);
    read_slinky_annotation(metadata["annotations"][kSlinkyAnnotation].text, switches, domains);
    builder.switches().add_path(host, switches, line);
    builder.domains().add_path(host, domains, line);
  }
  if (builder.switches().empty() && builder.domains().empty()) {
    builder.refuse(
        nodes.front()->line,
        fmt::format("no node has a topology label such as {}0: name a site's own with --labels", kTierLabel));
  }
}

std::string kubernetes_nodes(const Fabric& fabric) {
  const std::vector<Label> labels = labels_of(fabric);
  std::string text = "apiVersion: v1\nkind: List\nitems:\n";
  for (std::size_t host = 0; host < fabric.hosts.size(); ++host) {
    text += fmt::format("- apiVersion: v1\n  kind: Node\n  metadata:\n    name: {}\n", yaml_text(fabric.hosts[host]));
    for (const char* heading = "    labels:\n"; const Label& label : labels) {
      if (label.values[host] != nullptr)
        text += fmt::format("{}      {}: {}\n", std::exchange(heading, ""), label.key,
                            yaml_text(label_value(*label.values[host])));
    }
  }
  return text;
}

std::string slinky_config_map(const Fabric& fabric) {
  const bool blocks_only = fabric.switches.groups.empty() && !fabric.domains.groups.empty();
  std::string text = fmt::format(
      "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: slurm-config-topology\n  annotations:\n"
      "    topograph.run/engine: slinky\n    topograph.run/plugin: topology/{}\ndata:\n",
      blocks_only ? "block" : "tree");
  const auto embed = [&](const char* name, const std::string& file) {
    text += fmt::format("  {}: |\n", name);
    for (const std::string_view line : words(file, "\n")) text += fmt::format("    {}\n", line);
  };
  embed("topology.conf", blocks_only ? slurm_block_conf(fabric) : slurm_tree_conf(fabric));
  if (!blocks_only && !fabric.domains.groups.empty()) embed("topology.yaml", slurm_yaml(fabric));
  return text;
}

std::string kai_topology(const Fabric& fabric) {
  constexpr std::size_t kMostLevels = 16;
  const std::vector<Label> labels = labels_of(fabric);
  if (labels.size() >= kMostLevels)
    throw InputError(
        fmt::format("KAI Scheduler takes {} levels, and the fabric has {}", kMostLevels, labels.size() + 1));
  std::string text =
      "apiVersion: kai.scheduler/v1alpha1\nkind: Topology\nmetadata:\n  name: ringside\nspec:\n  levels:\n";
  for (const Label& label : labels) text += fmt::format("  - nodeLabel: {}\n", label.key);
  return text + "  - nodeLabel: kubernetes.io/hostname\n";
}

}  // namespace ringside
