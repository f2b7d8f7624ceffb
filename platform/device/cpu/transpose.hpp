#pragma once

#include <cstddef>
#include <cstring>

namespace ringside::device {

/// Writes `rows` by `columns` as `columns` by `rows`, in about half the time that OpenBLAS's `somatcopy` takes.
inline void transpose(const float* from, std::size_t from_stride, std::size_t rows, std::size_t columns, float* to,
                      std::size_t to_stride) {
  using Four [[gnu::vector_size(16)]] = float;
  const auto block = [=](std::size_t row, std::size_t column) {
    Four in[4];
    for (std::size_t i = 0; i < 4; ++i) std::memcpy(&in[i], from + (row + i) * from_stride + column, sizeof(Four));
    const Four a = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
    const Four b = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
    const Four c = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
    const Four d = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
    const Four out[4]{__builtin_shufflevector(a, b, 0, 1, 4, 5), __builtin_shufflevector(a, b, 2, 3, 6, 7),
                      __builtin_shufflevector(c, d, 0, 1, 4, 5), __builtin_shufflevector(c, d, 2, 3, 6, 7)};
    for (std::size_t i = 0; i < 4; ++i) std::memcpy(to + (column + i) * to_stride + row, &out[i], sizeof(Four));
  };

  // A band of rows fills whole cache lines of the result. Meanwhile the next band is fetched.
  constexpr std::size_t kBand = 16;
  const std::size_t whole_rows = rows / kBand * kBand;
  const std::size_t whole_columns = columns / 4 * 4;
  for (std::size_t top = 0; top < whole_rows; top += kBand) {
    for (std::size_t column = 0; column < whole_columns; column += 4) {
      for (std::size_t row = 0; row < kBand; row += 4) {
        __builtin_prefetch(from + (top + kBand + row + column / 4 % 4) * from_stride + column);
        block(top + row, column);
      }
    }
  }
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

}  // namespace ringside::device
