#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <ringside/device.hpp>

namespace ringside::collectives {

/// Reorders the equal blocks of a buffer in place, with copies on a stream. Neighbours that stay together, as a host's
/// ranks do, are copied together.
class BlockPermutation {
 public:
  /// Block `i` is to get what block `sources[i]` holds.
  explicit BlockPermutation(const std::vector<int>& sources);

  [[nodiscard]] bool is_identity() const { return cycles_.empty(); }
  /// `scratch` is device memory of any size but 0, and is overwritten.
  void apply(std::uint8_t* data, std::size_t block_bytes, const Buffer& scratch, Stream& stream) const;

 private:
  /// Blocks move in runs of this many.
  std::size_t run_;
  /// Each run of a cycle gets what the next one holds.
  std::vector<std::vector<std::size_t>> cycles_;
};

}  // namespace ringside::collectives
