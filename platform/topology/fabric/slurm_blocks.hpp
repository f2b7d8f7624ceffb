#pragma once

#include <string>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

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

}  // namespace ringside::topology
