
#include <algorithm>
#include <array>
#include <cstdint>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"

namespace ringside::topology {
namespace {

constexpr const char* kSlinkyAnnotation = "topology.slinky.slurm.net/spec";

/// How the keys of taints start that tell of a node's state. Others, such as nvidia.com/gpu, keep it for certain jobs.
constexpr std::array<std::string_view, 5> kStateTaints{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/",
                                                       "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt",
                                                       "cloud.google.com/impending-node-termination"};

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

std::ptrdiff_t known_tiers(const Path& path) { return std::ssize(path) - std::ranges::count(path, ""); }

Path switches_in_labels(const base::Node& labels, const std::vector<std::string>& tier_labels) {
  Path path;
  for (auto key = tier_labels.rbegin(); key != tier_labels.rend(); ++key) path.push_back(labels[*key].text);
  if (!tier_labels.empty()) return path;
  for (const base::Node& label : labels.items) {
    const auto tier = label.key.starts_with(kTierLabel)
                          ? base::parse_integer<std::uint8_t>(std::string_view(label.key).substr(kTierLabel.size()))
                          : std::nullopt;
    if (!tier) continue;
    if (path.size() <= *tier) path.insert(path.begin(), *tier + 1 - path.size(), "");
    path[path.size() - 1 - *tier] = label.text;
  }
  if (known_tiers(path) > 0) return path;
  for (const auto& [prefix, tiers] : kSchemes) {
    Path own(tiers.size());
    for (const base::Node& label : labels.items) {
      if (!label.key.starts_with(prefix) || label.key.size() == prefix.size()) continue;
      const auto* const tier = std::ranges::find(tiers, std::string_view(label.key).substr(prefix.size()));
      if (tier != tiers.end()) own[tier - tiers.begin()] = label.text;
    }
    // Two generations share a prefix, so the scheme with most labels present wins.
    if (known_tiers(own) > known_tiers(path)) path = own;
  }
  return path;
}

/// "topo-switch:s1,topo-block:b1". Only a topology's name says which kind it is.
void read_slinky_annotation(std::string_view annotation, Path& switches, Path& domains) {
  for (const std::string_view entry : base::words(annotation, ", ")) {
    const std::vector<std::string_view> parts = base::split(entry, ':');
    Path& path = base::lower_case(parts.front()).find("block") != std::string::npos ? domains : switches;
    if (known_tiers(path) == 0) path.assign(parts.begin() + 1, parts.end());
  }
}

}  // namespace

Path domain_in_labels(const base::Node& labels) {
  for (const char* key : {kDomainLabel, "accelerator.topology.test/domain", "network.topology.nvidia.com/accelerator",
                          "network.topology.kubernetes.io/accelerator", "nvidia.com/gpu.clique", "nvlink",
                          "topology.k8s.aws/capacity-block-id"}) {
    if (labels[key].text.empty()) continue;
    return {labels[key].text,
            labels[labels.has(kSubDomainLabel) ? kSubDomainLabel : "accelerator.topology.test/sub-domain"].text};
  }
  const std::string& subblock = labels["cloud.google.com/gce-topology-subblock"].text;
  return !subblock.empty() && has_nvlink_subblocks(labels["node.kubernetes.io/instance-type"].text) ? Path{subblock}
                                                                                                    : Path{};
}

std::string why_unschedulable(const base::Node& node) {
  const auto is_true = [](const base::Node& value) {
    return base::lower_case(value.text) == "true" || base::lower_case(value.text) == "yes";
  };
  if (is_true(node["spec"]["unschedulable"])) return "cordoned";
  if (!node["metadata"]["deletionTimestamp"].text.empty()) return "being deleted";
  for (const base::Node& condition : node["status"]["conditions"].items) {
    const std::string& type = condition["type"].text;
    if (type == "Ready" && !is_true(condition["status"])) return "not ready";
    if ((type == "NetworkUnavailable" || type.ends_with("Pressure")) && is_true(condition["status"])) return type;
  }
  for (const base::Node& taint : node["spec"]["taints"].items) {
    const std::string& key = taint["key"].text;
    const bool is_state =
        std::ranges::any_of(kStateTaints, [&](std::string_view start) { return key.starts_with(start); });
    if (is_state && taint["effect"].text != "PreferNoSchedule") return "tainted " + key;
  }
  const auto gpus = [&](const char* count) {
    return base::parse_integer(node["status"][count]["nvidia.com/gpu"].text);
  };
  if (gpus("capacity") > 0 && gpus("allocatable") == 0) return "no GPU is allocatable";
  return "";
}

void read_kubernetes_nodes(const std::vector<const base::Node*>& nodes, const std::vector<std::string>& tier_labels,
                           FabricBuilder& builder) {
  for (const std::string& key : tier_labels) {
    if (std::ranges::none_of(nodes, [&](const base::Node* node) { return (*node)["metadata"]["labels"].has(key); }))
      builder.refuse(nodes.front()->line, "no node has the label {}, which --labels names", base::excerpt(key));
  }
  for (const base::Node* node : nodes) {
    const base::Node& metadata = (*node)["metadata"];
    const int line = metadata.has("name") ? metadata["name"].line : node->line;
    const int host = builder.new_host(metadata["name"].text, line);
    Path switches = switches_in_labels(metadata["labels"], tier_labels);
    Path domains = domain_in_labels(metadata["labels"]);
    read_slinky_annotation(metadata["annotations"][kSlinkyAnnotation].text, switches, domains);
    builder.switches().add_path(host, switches, line);
    builder.domains().add_path(host, domains, line);
  }
  if (builder.switches().empty() && builder.domains().empty()) {
    builder.refuse(nodes.front()->line, "no node has a topology label such as {}0: name a site's own with --labels",
                   kTierLabel);
  }
}

}  // namespace ringside::topology
