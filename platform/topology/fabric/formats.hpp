#pragma once

// The readers and writers behind fabric_file.hpp.

#include <string>
#include <vector>

#include "platform/base/document.hpp"
#include "platform/topology/fabric/builder.hpp"
#include "platform/topology/fabric/fabric_file.hpp"

namespace ringside::topology {

/// Topograph's switch for hosts whose position is unknown.
constexpr const char* kNoTopology = "no-topology";
/// Topograph's current labels. A number follows the first.
constexpr std::string_view kTierLabel = "fabric.topograph.run/tier-";
constexpr const char* kDomainLabel = "accelerator.topograph.run/domain";
constexpr const char* kSubDomainLabel = "accelerator.topograph.run/sub-domain";
/// Slurm's files have no place for a host's state, so a comment holds it: this, a host list and the reason.
constexpr std::string_view kUnavailableComment = "# ringside: unavailable ";

/// A fabric as Slurm's block topology sees it: a row of blocks, of which each 2, 4, 8 and so on make a larger one.
struct BlockRow {
  struct Block {
    /// Empty for one that only fills a place, so that the next ones start a larger block.
    std::string name{};
    std::vector<int> hosts{};
  };

  std::vector<Block> blocks{};
  std::vector<int> sizes{};
};

/// A block for each top-level NVLink domain, or else for each leaf. Domains that came with block sizes, or with no
/// switches, keep their row. Otherwise the blocks below each switch fill a larger block of their own. Throws an
/// `InputError` if there are none.
BlockRow block_row_of(const Fabric& fabric);

void read_slurm_conf(const base::Source& source, FabricBuilder& builder);
void read_slurm_yaml(const base::Source& source, const base::Node& document, FabricBuilder& builder);
std::string slurm_tree_conf(const Fabric& fabric);
std::string slurm_block_conf(const Fabric& fabric);
std::string slurm_yaml(const Fabric& fabric);

void read_ibnetdiscover(const base::Source& source, FabricBuilder& builder);
void read_topograph_model(const base::Node& document, FabricBuilder& builder);

/// `tier_labels` are a site's own keys for its switches, nearest first.
void read_kubernetes_nodes(const std::vector<const base::Node*>& nodes, const std::vector<std::string>& tier_labels,
                           FabricBuilder& builder);
/// Why Kubernetes would start no pod on a node. Empty if it would.
std::string why_unschedulable(const base::Node& node);
/// The NVLink domain that labels or annotations name, and its sub-domain; empty where there is none.
std::vector<std::string> domain_in_labels(const base::Node& labels);
std::string kubernetes_nodes(const Fabric& fabric);
std::string slinky_config_map(const Fabric& fabric);
std::string kai_topology(const Fabric& fabric);

/// Whether NVLink joins the hosts of a subblock of this Google machine type. True if the type is not given.
bool has_nvlink_subblocks(std::string_view machine_type);
/// False if the documents are no cloud's reply.
bool read_cloud_reply(const std::vector<base::Node>& documents, FabricBuilder& builder);
void read_aws_text(const base::Source& source, FabricBuilder& builder);

void read_fabric_json(const base::Node& document, FabricBuilder& builder);

}  // namespace ringside::topology
