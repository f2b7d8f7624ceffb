#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "platform/topology/machine/cpu_set.hpp"
#include "platform/topology/machine/relation.hpp"

namespace ringside::topology {

/// What `nvidia-smi topo -m` printed. Its cells are in upper case, and agree with one another.
struct SmiTable {
  struct Row {
    std::string name{};
    /// 0 for a network card whose row was not pasted.
    int line = 0;
    std::vector<std::string> cells{};
    CpuSet cpus{};
    /// NUMA node numbers, which are listed as CPUs are: those near the GPU, and that of its own memory.
    CpuSet nodes{};
    CpuSet memory_node{};
    /// A network card's name on the host, if the paste gives it.
    std::string device{};
  };

  /// One for each column: the GPUs, then the network cards.
  std::vector<Row> rows{};
  std::size_t gpus = 0;
};

/// Finds the table among whatever was pasted with it.
SmiTable read_smi_table(const base::Source& source);

/// 0 unless the cell is "NV" and a number.
int nvlinks_in(const std::string& cell);
std::optional<Relation> relation_in(const std::string& cell);

}  // namespace ringside::topology
