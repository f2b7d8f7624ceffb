#pragma once

#include <cstddef>

namespace ringside::device {

/// A block of a matrix product that fits in AVX2's registers. Each operand has strides of its own.
struct Tile {
  static constexpr std::size_t kRows = 6;
  static constexpr std::size_t kColumns = 16;

  /// `kRows` by `depth`.
  const float* a;
  std::size_t a_row_stride;
  std::size_t a_depth_stride;
  /// `depth` by `kColumns`, dense.
  const float* panel;
  std::size_t depth;
  /// Only the first `columns` are written.
  float* c;
  std::size_t c_row_stride;
  std::size_t c_column_stride;
  std::size_t columns;
};

bool can_multiply_tiles();
void multiply_tile(const Tile& tile);

}  // namespace ringside::device
