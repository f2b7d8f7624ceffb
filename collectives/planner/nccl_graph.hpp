#pragma once

// The text that goes to and comes from NCCL about its rings. None of it is a promised interface of NCCL's.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::collectives {

/// One host's rings, in NCCL's terms.
struct NcclGraph {
  /// GPUs by NVML's index.
  std::vector<std::vector<int>> rings{};
  double ring_bandwidth = 0;
  /// The farthest hop: NVL, PIX, PXB, PHB or SYS.
  std::string path_type = "SYS";
  /// For each GPU, all of them from the nearest over PCIe to the farthest.
  std::map<int, std::vector<int>> nearest{};
  /// Whether a ring may leave by another card than it entered by. NCCL_CROSS_NIC=0 forbids it.
  bool may_cross_cards = true;
};

/// A file for NCCL_GRAPH_FILE, with a tree graph as well, since NCCL keeps no more rings than it has trees.
/// Across hosts, `dump` is what NCCL chose for itself (NCCL_GRAPH_DUMP_FILE), which is the one sure source of its
/// numbers for network cards. On one host it is empty. Throws `InputError` if it shows that no file would do.
std::string nccl_graph_xml(const NcclGraph& graph, const std::string& dump);

/// Whether any ring of that file leaves by another card than it enters by.
bool crosses_cards(const NcclGraph& graph, const std::string& dump);

/// Throws unless NCCL can safely load this file on a host with these GPUs. It checks little itself, and can crash.
void validate_nccl_graph(const std::string& xml, std::vector<int> gpus, bool across_hosts);

constexpr std::string_view kRingLabelInLog = "NCCL INFO Ring ";

/// From one rank's log: the rank that follows it, by channel. Lines look like "NCCL INFO Ring 00 : 3 -> 0 -> 1".
std::map<int, int> next_ranks_in_log(const std::string& log);

/// The distinct rings that every rank's `next_ranks_in_log` adds up to, each from rank 0. Empty if they do not.
std::vector<std::vector<int>> rings_from_next_ranks(const std::vector<std::map<int, int>>& next_ranks);

}  // namespace ringside::collectives
