#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "platform/topology/indices.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/formats/smi_table.hpp"

namespace ringside::topology {
namespace {

/// No GPU has more NVLinks, so a matrix that implies more must go through switches.
constexpr int kMaxDirectLinks = 18;
/// A GPU whose memory is a NUMA node, as beside a Grace CPU, has one more node for each MIG instance that it could
/// hold.
constexpr std::size_t kMigNodes = 7;

/// Where the matrix does not number the GPUs' own nodes, those show as long runs.
CpuSet without_mig_nodes(const CpuSet& nodes) {
  CpuSet kept;
  CpuSet run;
  for (const int node : nodes) {
    run.insert(node);
    if (nodes.contains(node + 1)) continue;
    if (run.size() < kMigNodes) kept |= run;
    run = {};
  }
  return kept;
}

class SmiReader {
 public:
  SmiReader(const base::Source& source, SmiTable table)
      : source_(source), rows_(std::move(table.rows)), gpus_(table.gpus) {}

  Machine read() {
    drop_gpu_memory_nodes();
    std::vector<Attachment> attachments = locate_gpus();
    attachments.resize(rows_.size());
    for (std::size_t nic = gpus_; nic < rows_.size(); ++nic) locate_nic(nic, attachments);
    find_paths(attachments);
    for (std::size_t index = 0; index < gpus_; ++index) machine_.gpus.push_back({.at = attachments[index]});
    for (std::size_t index = gpus_; index < rows_.size(); ++index) {
      machine_.nics.push_back({.at = attachments[index], .name = rows_[index].device, .rdma = true});
    }
    add_links();
    machine_.sort_devices();
    return machine_;
  }

 private:
  using Row = SmiTable::Row;

  /// A GPU's NUMA affinity lists the nodes of GPU memory too. Linux numbers those after every node that has CPUs.
  void drop_gpu_memory_nodes() {
    int first_of_gpus = CpuSet::kMaxCpus;
    for (const Row& row : rows_) {
      if (!row.memory_node.empty()) first_of_gpus = std::min(first_of_gpus, row.memory_node.first());
    }
    for (Row& row : rows_) {
      CpuSet earlier;
      for (const int node : row.nodes) {
        if (node < first_of_gpus) earlier.insert(node);
      }
      if (!earlier.empty()) row.nodes = earlier;
    }
  }

  [[nodiscard]] std::string cell(std::size_t a, std::size_t b) const {
    if (rows_[a].line != 0) return rows_[a].cells[b];
    return rows_[b].line != 0 ? rows_[b].cells[a] : "SYS";
  }

  std::vector<Attachment> locate_gpus() {
    std::vector<Attachment> attachments;
    std::vector<CpuSet> groups;
    for (std::size_t index = 0; index < gpus_; ++index) {
      const Row& row = rows_[index];
      // Nodes that far-apart GPUs both list say nothing about either.
      CpuSet own = row.nodes;
      for (std::size_t other = 0; other < gpus_; ++other) {
        const CpuSet& listed = rows_[other].nodes;
        if (row.nodes.size() > 1 && listed != row.nodes && !rows_[other].cpus.intersects(row.cpus)) own = own - listed;
        if (other < index && rows_[other].cpus.intersects(row.cpus) && rows_[other].cpus != row.cpus &&
            row.nodes.size() == 1 && rows_[other].nodes.size() == 1 && rows_[other].nodes != row.nodes) {
          source_.refuse(row.line,
                         fmt::format("{} and {} share CPUs but not a NUMA node", rows_[other].name, row.name));
        }
      }
      own = without_mig_nodes(own);
      if (!row.cpus.empty() && std::ranges::find(groups, row.cpus) == groups.end()) groups.push_back(row.cpus);
      attachments.push_back(
          {.numa_node = own.size() == 1 ? std::optional(own.first()) : std::nullopt, .cpus = row.cpus});
      if (own.size() == 1) nodes_[own.first()] |= row.cpus;
    }
    for (std::size_t index = 0; index < gpus_; ++index) {
      // The only CPU list in the file, for several nodes or for GPUs on different sockets, names the whole machine.
      bool spans_sockets = false;
      for (std::size_t other = 0; other < gpus_; ++other)
        spans_sockets = spans_sockets || (relation_in(cell(index, other)) == Relation::kSystem &&
                                          rows_[other].cpus == rows_[index].cpus);
      if (groups.size() == 1 && !attachments[index].numa_node && (!rows_[index].nodes.empty() || spans_sockets))
        attachments[index] = {};
    }
    add_nodes();
    for (Attachment& at : attachments) {
      if (at.numa_node && at.cpus.empty()) at.cpus = machine_.node(*at.numa_node)->cpus;
    }
    machine_.infer_cores(groups);
    machine_.allowed_cpus = machine_.all_cpus();
    return attachments;
  }

  /// A list of CPUs that reaches into another node's does not say which are this node's.
  void add_nodes() {
    for (const auto& node : nodes_) {
      const bool overlaps = std::ranges::any_of(
          nodes_, [&](const auto& other) { return other.first != node.first && other.second.intersects(node.second); });
      machine_.nodes.push_back({.id = node.first, .cpus = overlaps ? CpuSet() : node.second});
    }
  }

  /// A card is where its nearest GPUs are, if they agree.
  void locate_nic(std::size_t nic, std::vector<Attachment>& attachments) const {
    const auto distance = [&](std::size_t gpu) { return relation_in(cell(gpu, nic)).value_or(Relation::kSystem); };
    std::size_t nearest = 0;
    for (std::size_t gpu = 0; gpu < gpus_; ++gpu) nearest = std::ranges::min(nearest, gpu, {}, distance);
    for (std::size_t gpu = 0; gpu < gpus_; ++gpu) {
      if (distance(gpu) == distance(nearest) && !(attachments[gpu] == attachments[nearest])) return;
    }
    if (distance(nearest) != Relation::kSystem) attachments[nic] = attachments[nearest];
  }

  /// For each device, the first of those that it is joined to at `level` or nearer.
  [[nodiscard]] std::vector<int> clusters(Relation level) const {
    DisjointSets sets(rows_.size());
    std::vector<int> first = indices_below(rows_.size());
    for (const int a : first) {
      for (int b = 0; b < a; ++b) {
        if (relation_in(cell(a, b)).value_or(Relation::kSystem) <= level) sets.join(a, b);
      }
    }
    for (int& device : first) device = sets.find(device);
    return first;
  }

  void find_paths(std::vector<Attachment>& attachments) const {
    const auto bridges = clusters(Relation::kHostBridge);
    const auto trees = clusters(Relation::kSeveralSwitches);
    const auto leaves = clusters(Relation::kOneSwitch);
    for (std::size_t index = 0; index < rows_.size(); ++index) {
      const auto members = [&](const auto& cluster) { return std::ranges::count(cluster, cluster[index]); };
      std::vector<std::string>& path = attachments[index].path;
      path = {fmt::format("of {}", rows_[bridges[index]].name)};
      if (members(trees) > members(leaves)) path.push_back(fmt::format("above {}", rows_[trees[index]].name));
      if (members(trees) > 1) path.push_back(fmt::format("of {}", rows_[leaves[index]].name));
    }
  }

  void add_links() {
    // If one GPU's links must go through switches then all do, even those of a GPU that has few left.
    bool switched = false;
    std::vector<int> widest(gpus_);
    for (std::size_t a = 0; a < gpus_; ++a) {
      int total = 0;
      for (std::size_t b = 0; b < gpus_; ++b) {
        total += nvlinks_in(cell(a, b));
        widest[a] = std::max(widest[a], nvlinks_in(cell(a, b)));
      }
      switched = switched || (total > kMaxDirectLinks && total > widest[a]);
    }
    for (std::size_t a = 0; a < gpus_; ++a) {
      if (switched) {
        machine_.link_gpus(static_cast<int>(a), std::nullopt, widest[a]);
        continue;
      }
      for (std::size_t b = 0; b < gpus_; ++b)
        machine_.link_gpus(static_cast<int>(a), static_cast<int>(b), nvlinks_in(cell(a, b)));
    }
  }

  const base::Source& source_;
  std::vector<Row> rows_;
  std::size_t gpus_;
  std::map<int, CpuSet> nodes_;
  Machine machine_;
};

}  // namespace

Machine read_smi_matrix(const base::Source& source) { return SmiReader(source, read_smi_table(source)).read(); }

}  // namespace ringside::topology
