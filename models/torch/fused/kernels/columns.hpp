#pragma once

// Kernels that work down a matrix's columns. A thread keeps one pack of columns and strides over the rows, so what it
// knows of its columns stays in registers. A column is summed in two steps: each block writes its own sums to scratch,
// as [block][2][width], and a second kernel adds those.

#include <algorithm>

#include "models/torch/fused/kernels/launch.hpp"
#include "models/torch/fused/kernels/pack.hpp"

namespace ringside::fused::kernels {

constexpr int kThreads = 256;

struct Tiling {
  dim3 grid;
  dim3 block;
};

/// A block is as wide as the largest power of two that divides the packs of a row, up to a warp. So no thread falls
/// outside the matrix.
inline Tiling tile(const Launcher& launcher, const Matrix& shape) {
  launcher.require_packs("columns", shape.width, kMaxGridRows * kPack);
  launcher.require_count("rows", shape.rows);
  const Index packs = shape.width / kPack;
  const Index lanes = std::min<Index>(packs & -packs, kWarp);
  const Index strips = packs / lanes;
  const Index rows_at_once = kThreads / lanes;
  const Index blocks = std::min(divide_up(shape.rows, rows_at_once), std::max<Index>(kBlocks / strips, 1));
  return {dim3(blocks, strips), dim3(lanes, rows_at_once)};
}

__device__ inline int first_column() { return (blockIdx.y * blockDim.x + threadIdx.x) * kPack; }
__device__ inline Index first_row() { return blockIdx.x * blockDim.y + threadIdx.y; }
__device__ inline Index row_stride() { return gridDim.x * blockDim.y; }

/// Adds two sums over a block's rows of threads. Every thread of the block must call it.
__device__ inline void write_block_sums(const Pack& first, const Pack& second, int width, float* scratch) {
  __shared__ float sums[2][kThreads * kPack];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int span = blockDim.x * kPack;
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    sums[0][thread * kPack + i] = first[i];
    sums[1][thread * kPack + i] = second[i];
  }
  __syncthreads();
  for (int at = thread; at < 2 * span; at += kThreads) {
    const int which = at / span;
    const int column = at % span;
    float total = 0;
    for (unsigned y = 0; y < blockDim.y; ++y) total += sums[which][y * span + column];
    scratch[(Index{blockIdx.x} * 2 + which) * width + blockIdx.y * span + column] = total;
  }
}

/// A block takes one pack of columns. This and its launcher are static so that each file registers its own kernel.
template <class Finish>
static __global__ void add_block_sums(const float* scratch, int blocks, int width, Finish finish) {
  constexpr int kRows = kThreads / kPack;
  __shared__ float sums[2][kRows][kPack];
  const int column = blockIdx.x * kPack + threadIdx.x;
  float first = 0;
  float second = 0;
#pragma unroll 4
  for (Index block = threadIdx.y; block < blocks; block += kRows) {
    first += scratch[block * 2 * width + column];
    second += scratch[(block * 2 + 1) * width + column];
  }
  sums[0][threadIdx.y][threadIdx.x] = first;
  sums[1][threadIdx.y][threadIdx.x] = second;
  __syncthreads();
  if (threadIdx.y != 0) return;
  for (int y = 1; y < kRows; ++y) {
    first += sums[0][y][threadIdx.x];
    second += sums[1][y][threadIdx.x];
  }
  finish(column, first, second);
}

/// Calls `finish(column, first, second)` on the GPU with each column's two totals.
template <class Finish>
static void finish_sums(const Launcher& launcher, const float* scratch, int blocks, int width, Finish finish) {
  launcher.launch(add_block_sums<Finish>, dim3(width / kPack), dim3(kPack, kThreads / kPack), scratch, blocks, width,
                  finish);
}

/// A `finish` that stores the totals. `seconds` may be null.
struct StoreSums {
  __device__ void operator()(int column, float first, float second) const {
    firsts[column] = first;
    if (seconds != nullptr) seconds[column] = second;
  }

  float* firsts;
  float* seconds;
};

}  // namespace ringside::fused::kernels
