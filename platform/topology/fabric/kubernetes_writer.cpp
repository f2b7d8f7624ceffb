#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdint>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/base/yaml_writer.hpp"
#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/fabric/tiers.hpp"

namespace ringside::topology {
namespace {

/// What Kubernetes would refuse is hashed, as Topograph hashes long values.
std::string label_value(const std::string& name) {
  const auto alphanumeric = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  const bool fits = name.size() <= 63 && alphanumeric(name.front()) && alphanumeric(name.back()) &&
                    std::ranges::all_of(name, base::is_plain_in_name);
  if (fits) return name;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("x{:x}", hash);
}

struct Label {
  std::string key;
  /// For each host; empty where it has none.
  std::vector<std::string> values;
};

/// Widest first. A label has one value, so switches that share hosts go by the first one's name.
std::vector<Label> labels_of(const Fabric& fabric) {
  std::vector<Label> labels;
  const int top_domain = fabric.domains.levels() - 1;
  // Block sizes join domains into larger groups, which only the labels of switches can hold.
  const Hierarchy switches = fabric.block_sizes.size() > 1 ? fabric.network() : fabric.switches;
  for (const Tier& tier : nested_tiers(fabric, switches, fabric.all_hosts())) {
    if (tier.is_domain && tier.level != 0 && tier.level != top_domain) continue;
    const Hierarchy& hierarchy = tier.is_domain ? fabric.domains : switches;
    const bool is_domain = tier.is_domain && tier.level == top_domain;
    const char* domain_key = is_domain ? kDomainLabel : kSubDomainLabel;
    Label& label = labels.emplace_back();
    label.key = tier.is_domain ? domain_key : fmt::format("{}{}", kTierLabel, tier.level);
    for (const int group : tier.group) {
      const bool applies = group >= 0 && (is_domain || hierarchy.groups[group].level == tier.level);
      label.values.push_back(applies ? label_value(hierarchy.groups[group].name) : "");
    }
  }
  // A domain with no parts is no sub-domain of itself.
  if (const auto parts = std::ranges::find(labels, kSubDomainLabel, &Label::key); parts != labels.end()) {
    const auto wholes = std::ranges::find(labels, kDomainLabel, &Label::key);
    for (std::size_t host = 0; host < fabric.hosts.size(); ++host) {
      if (parts->values[host] == wholes->values[host]) parts->values[host].clear();
    }
  }
  return labels;
}

}  // namespace

std::string kubernetes_nodes(const Fabric& fabric) {
  const std::vector<Label> labels = labels_of(fabric);
  base::YamlValue nodes = base::YamlValue::array();
  for (int host = 0; host < std::ssize(fabric.hosts); ++host) {
    base::YamlValue node{{"apiVersion", "v1"}, {"kind", "Node"}, {"metadata", {{"name", fabric.hosts[host]}}}};
    for (const Label& label : labels) {
      if (!label.values[host].empty()) node["metadata"]["labels"][label.key] = label.values[host];
    }
    // Kubernetes ignores the status of what is applied, whereas `spec.unschedulable` would cordon the node for good.
    if (const auto mark = fabric.unavailable.find(host); mark != fabric.unavailable.end())
      node["status"]["conditions"].push_back({{"type", "Ready"}, {"status", "False"}, {"message", mark->second}});
    nodes.push_back(std::move(node));
  }
  base::YamlValue list{{"apiVersion", "v1"}, {"kind", "List"}};
  list["items"] = std::move(nodes);
  return base::yaml_text(list);
}

std::string slinky_config_map(const Fabric& fabric) {
  const bool blocks_only = fabric.switches.groups.empty() && !fabric.domains.groups.empty();
  base::YamlValue map{{"apiVersion", "v1"}, {"kind", "ConfigMap"}, {"metadata", {{"name", "slurm-config-topology"}}}};
  map["metadata"]["annotations"] = {{"topograph.run/engine", "slinky"},
                                    {"topograph.run/plugin", blocks_only ? "topology/block" : "topology/tree"}};
  map["data"]["topology.conf"] = blocks_only ? slurm_block_conf(fabric) : slurm_tree_conf(fabric);
  if (!blocks_only && !fabric.domains.groups.empty()) map["data"]["topology.yaml"] = slurm_yaml(fabric);
  return base::yaml_text(map);
}

std::string kai_topology(const Fabric& fabric) {
  constexpr std::size_t kMaxLevels = 16;
  const std::vector<Label> labels = labels_of(fabric);
  if (labels.size() >= kMaxLevels)
    throw InputError(
        fmt::format("KAI Scheduler takes {} levels, and the fabric has {}", kMaxLevels, labels.size() + 1));
  base::YamlValue topology{
      {"apiVersion", "kai.scheduler/v1alpha1"}, {"kind", "Topology"}, {"metadata", {{"name", "ringside"}}}};
  base::YamlValue& levels = topology["spec"]["levels"];
  for (const Label& label : labels) levels.push_back(base::YamlValue{{"nodeLabel", label.key}});
  levels.push_back(base::YamlValue{{"nodeLabel", "kubernetes.io/hostname"}});
  return base::yaml_text(topology);
}

}  // namespace ringside::topology
