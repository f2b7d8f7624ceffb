#pragma once

// How many blocks each kernel is launched with. The code that they run is in entry_points.cu.

#include <algorithm>
#include <cstddef>

#include "platform/device/kernels/kernels.hpp"

namespace ringside::kernels {

constexpr unsigned kThreadsPerWarp = 32;
constexpr unsigned kThreadsPerBlock = 256;
/// The widest load or store that a thread can make.
constexpr std::size_t kPackBytes = 16;

/// Blocks along the columns (x) and the rows (y).
struct Grid {
  unsigned x;
  unsigned y;
};

constexpr std::size_t divide_up(std::size_t count, std::size_t divisor) { return (count + divisor - 1) / divisor; }

/// The least power of two that is at least `wanted`, up to a whole warp.
RINGSIDE_ELEMENT unsigned part_of_warp(std::size_t wanted) {
  unsigned threads = 1;
  while (threads < wanted && threads < kThreadsPerWarp) threads *= 2;
  return threads;
}

/// The columns that one block sums.
RINGSIDE_ELEMENT unsigned tile_width(const SumColumns& sum) { return part_of_warp(sum.columns); }
/// The threads that share one sample, with four classes or more for each.
RINGSIDE_ELEMENT unsigned team_size(const SoftmaxCrossEntropy& softmax) { return part_of_warp(softmax.classes / 4); }

/// A grid for `columns` threads in each of `rows` rows, but of no more blocks than the GPU runs at once. Threads stride
/// over what is left.
inline Grid strided_grid(std::size_t rows, std::size_t columns, unsigned multiprocessors) {
  constexpr std::size_t kBlocksPerMultiprocessor = 8;
  if (rows == 0 || columns == 0) return {0, 0};
  const std::size_t max_blocks = kBlocksPerMultiprocessor * multiprocessors;
  const std::size_t x = std::min(divide_up(columns, kThreadsPerBlock), max_blocks);
  return {static_cast<unsigned>(x), static_cast<unsigned>(std::min(rows, max_blocks / x))};
}

/// For the kernels that have `for_each`, whose threads take a pack at a time.
template <class Kernel>
Grid grid_for(const Kernel& kernel, unsigned multiprocessors) {
  return strided_grid(1, divide_up(kernel.count, kPackBytes / sizeof(float)), multiprocessors);
}

inline Grid grid_for(const PlanStep& /*plan*/, unsigned /*multiprocessors*/) { return {1, 1}; }
inline Grid grid_for(const PlanParameter& /*plan*/, unsigned /*multiprocessors*/) { return {1, 1}; }

inline Grid grid_for(const AddBias& add, unsigned multiprocessors) {
  return strided_grid(add.rows, add.columns, multiprocessors);
}

inline Grid grid_for(const NormalizeImages& normalize, unsigned multiprocessors) {
  const std::size_t packs = divide_up(normalize.pixels, kPackBytes / size_of(normalize.type));
  return strided_grid(normalize.images, packs, multiprocessors);
}

inline Grid grid_for(const FoldImages& fold, unsigned multiprocessors) {
  return strided_grid(fold.normalize.images, fold.patches(), multiprocessors);
}

inline Grid grid_for(const SoftmaxCrossEntropy& softmax, unsigned multiprocessors) {
  return strided_grid(1, softmax.samples * team_size(softmax), multiprocessors);
}

// The grid sets the order of these sums, so it must not depend on the GPU: ranks may have different models.

inline Grid grid_for(const SumColumns& sum, unsigned /*multiprocessors*/) {
  return {static_cast<unsigned>(divide_up(sum.columns, tile_width(sum))), 1};
}

inline Grid grid_for(const SumSquares& sum, unsigned /*multiprocessors*/) {
  return {static_cast<unsigned>(sum.lanes), 1};
}

/// The `__global__` function for a kernel, which is its one argument. Its blocks have `kThreadsPerBlock` threads.
template <class Kernel>
const void* entry_point();

}  // namespace ringside::kernels
