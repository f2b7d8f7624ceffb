#include "platform/device/cpu/tile_kernel.hpp"

#include <cstdlib>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ringside::device {

#ifdef __x86_64__

bool can_multiply_tiles() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

namespace {

[[gnu::target("avx2,fma")]] void multiply_in_registers(const Tile& tile) {
  constexpr std::size_t kRows = Tile::kRows;
  constexpr std::size_t kLanes = 8;
  const auto [first_a, a_row, a_depth, first_b, depth, c, c_row, c_column, columns] = tile;
  const bool dense = c_column == 1 && columns == Tile::kColumns;
  __m256 left[kRows];
  __m256 right[kRows];
#pragma GCC unroll 6
  for (std::size_t row = 0; row < kRows; ++row) {
    left[row] = right[row] = _mm256_setzero_ps();
    if (dense) __builtin_prefetch(c + row * c_row, 1);
  }

  const float* a = first_a;
  const float* b = first_b;
#pragma GCC unroll 4
  for (std::size_t step = 0; step < depth; ++step, a += a_depth, b += Tile::kColumns) {
    const __m256 b_left = _mm256_loadu_ps(b);
    const __m256 b_right = _mm256_loadu_ps(b + kLanes);
#pragma GCC unroll 6
    for (std::size_t row = 0; row < kRows; ++row) {
      const __m256 factor = _mm256_set1_ps(a[row * a_row]);
      left[row] = _mm256_fmadd_ps(factor, b_left, left[row]);
      right[row] = _mm256_fmadd_ps(factor, b_right, right[row]);
    }
  }

  float sums[kRows][Tile::kColumns];
#pragma GCC unroll 6
  for (std::size_t row = 0; row < kRows; ++row) {
    float* to = dense ? c + row * c_row : sums[row];
    _mm256_storeu_ps(to, left[row]);
    _mm256_storeu_ps(to + kLanes, right[row]);
  }
  for (std::size_t column = 0; column < columns && !dense; ++column) {
    for (std::size_t row = 0; row < kRows; ++row) c[row * c_row + column * c_column] = sums[row][column];
  }
}

}  // namespace

void multiply_tile(const Tile& tile) { multiply_in_registers(tile); }

#else

bool can_multiply_tiles() { return false; }
void multiply_tile(const Tile& /*tile*/) { std::abort(); }

#endif

}  // namespace ringside::device
