#include "collectives/permutation.hpp"

#include <algorithm>
#include <numeric>

namespace ringside::collectives {

BlockPermutation::BlockPermutation(const std::vector<int>& sources) : run_(sources.size()) {
  for (std::size_t block = 1; block < sources.size(); ++block) {
    if (sources[block] != sources[block - 1] + 1) run_ = std::gcd(run_, block);
  }
  std::vector<bool> seen(sources.size() / run_);
  for (std::size_t first = 0; first < seen.size(); ++first) {
    std::vector<std::size_t> cycle;
    for (std::size_t run = first; !seen[run]; run = sources[run * run_] / run_) {
      seen[run] = true;
      cycle.push_back(run);
    }
    if (cycle.size() > 1) cycles_.push_back(cycle);
  }
}

void BlockPermutation::apply(std::uint8_t* data, std::size_t block_bytes, const Buffer& scratch, Stream& stream) const {
  const std::size_t run_bytes = run_ * block_bytes;
  for (const std::vector<std::size_t>& cycle : cycles_) {
    for (std::size_t offset = 0; offset < run_bytes; offset += scratch.bytes()) {
      const std::size_t bytes = std::min(scratch.bytes(), run_bytes - offset);
      const auto piece = [&](std::size_t run) { return data + run * run_bytes + offset; };
      stream.copy(scratch.data(), piece(cycle.front()), bytes);
      for (std::size_t step = 1; step < cycle.size(); ++step)
        stream.copy(piece(cycle[step - 1]), piece(cycle[step]), bytes);
      stream.copy(piece(cycle.back()), scratch.data(), bytes);
    }
  }
}

}  // namespace ringside::collectives
