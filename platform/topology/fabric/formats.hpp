#pragma once

// The readers and writers behind fabric_file.hpp.

#include <string>
#include <vector>

#include "platform/topology/fabric/builder.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/formats/document.hpp"

namespace ringside {

/// Topograph's switch for hosts whose position is unknown.
constexpr const char* kNoTopology = "no-topology";
/// Topograph's current labels. A number follows the first.
constexpr std::string_view kTierLabel = "fabric.topograph.run/tier-";
constexpr const char* kDomainLabel = "accelerator.topograph.run/domain";
constexpr const char* kSubDomainLabel = "accelerator.topograph.run/sub-domain";
/// Slurm's files have no place for a host's state, so a comment holds it: this, a host list and the reason.
constexpr std::string_view kUnavailableComment = "# ringside: unavailable ";

void read_slurm_conf(const Source& source, FabricBuilder& builder);
void read_slurm_yaml(const Source& source, const Node& document, FabricBuilder& builder);
std::string slurm_tree_conf(const Fabric& fabric);
std::string slurm_block_conf(const Fabric& fabric);
std::string slurm_yaml(const Fabric& fabric);

void read_ibnetdiscover(const Source& source, FabricBuilder& builder);
void read_topograph_model(const Node& document, FabricBuilder& builder);

/// `tier_labels` are a site's own keys for its switches, nearest first.
void read_kubernetes_nodes(const std::vector<const Node*>& nodes, const std::vector<std::string>& tier_labels,
                           FabricBuilder& builder);
/// Why Kubernetes would start no pod on a node. Empty if it would.
std::string why_unschedulable(const Node& node);
/// The NVLink domain that labels or annotations name, and its sub-domain; empty where there is none.
std::vector<std::string> domain_in_labels(const Node& labels);
std::string kubernetes_nodes(const Fabric& fabric);
std::string slinky_config_map(const Fabric& fabric);
std::string kai_topology(const Fabric& fabric);

/// Whether NVLink joins the hosts of a subblock of this Google machine type. True if the type is not given.
bool has_nvlink_subblocks(std::string_view machine_type);
/// False if the documents are no cloud's reply.
bool read_cloud_reply(const std::vector<Node>& documents, FabricBuilder& builder);
void read_aws_text(const Source& source, FabricBuilder& builder);

void read_fabric_json(const Node& document, FabricBuilder& builder);

}  // namespace ringside
