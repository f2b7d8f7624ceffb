#pragma once

// What one CUDA thread does of the kernels that sum. There are no atomics, and the order of each sum depends only on
// the kernel's sizes, so every rank and every run gets the same bits.

#include "platform/device/cuda/packs.hpp"

namespace ringside::kernels {

constexpr unsigned kWholeWarp = 0xffffffff;

/// Sums the values of the threads whose indices are equal modulo `width`, a power of two up to a warp's size. The first
/// `width` threads get the sums. Every thread of the block calls it, once.
__device__ inline float block_sum(float value, unsigned width) {
  constexpr unsigned kWarps = kThreadsPerBlock / kThreadsPerWarp;
  __shared__ float warp_sums[kWarps][kThreadsPerWarp];
  for (unsigned step = kThreadsPerWarp / 2; step >= width; step /= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  warp_sums[threadIdx.x / kThreadsPerWarp][threadIdx.x % kThreadsPerWarp] = value;
  __syncthreads();
  if (threadIdx.x >= width) return 0;
  float total = 0;
  for (unsigned warp = 0; warp < kWarps; ++warp) total += warp_sums[warp][threadIdx.x];
  return total;
}

/// A block takes a tile of neighbouring columns, and its threads share the rows.
__device__ inline void run_thread(const SumColumns& sum) {
  const unsigned width = tile_width(sum);
  const std::size_t column = std::size_t{blockIdx.x} * width + threadIdx.x % width;
  float own = 0;
  if (column < sum.columns) {
#pragma unroll 4
    for (std::size_t row = threadIdx.x / width; row < sum.rows; row += kThreadsPerBlock / width)
      own += sum.values[row * sum.columns + column];
  }
  const float total = block_sum(own, width);
  if (threadIdx.x < width && column < sum.columns) sum.sums[column] = total;
}

/// This thread's share of the squares. Alignment changes how they are loaded, but not their order.
template <bool kAligned>
__device__ float own_squares(const float* values, std::size_t count) {
  constexpr std::size_t kLength = kPackLength<float>;
  const std::size_t packed = count / kLength * kLength;
  float sum = 0;
#pragma unroll 4
  for (std::size_t i = grid_thread() * kLength; i < packed; i += grid_threads() * kLength) {
    const Pack<float, kLength> pack =
        kAligned ? load_pack<kLength>(values + i)
                 : Pack<float, kLength>{{values[i], values[i + 1], values[i + 2], values[i + 3]}};
    sum += (pack.at[0] * pack.at[0] + pack.at[1] * pack.at[1]) + (pack.at[2] * pack.at[2] + pack.at[3] * pack.at[3]);
  }
  if (const std::size_t i = packed + grid_thread(); i < count) sum += values[i] * values[i];
  return sum;
}

/// A block makes one lane's sum.
__device__ inline void run_thread(const SumSquares& sum) {
  const float own = starts_pack<kPackLength<float>>(sum.values) ? own_squares<true>(sum.values, sum.count)
                                                                : own_squares<false>(sum.values, sum.count);
  const float total = block_sum(own, 1);
  if (threadIdx.x == 0) sum.sums[blockIdx.x] = sum.earlier(blockIdx.x) + total;
}

/// A team of neighbouring threads takes a sample, and shares its classes.
__device__ inline void run_thread(const SoftmaxCrossEntropy& softmax) {
  const unsigned team = team_size(softmax);
  const SoftmaxCrossEntropy::Share share{threadIdx.x % team, team};
  // A whole warp must come to each shuffle, so it stays in the loop for as long as its first team has a sample.
  const std::size_t teams_before = threadIdx.x % kThreadsPerWarp / team;
  for (std::size_t sample = grid_thread() / team; sample - teams_before < softmax.samples;
       sample += grid_threads() / team) {
    const bool has_sample = sample < softmax.samples;
    std::size_t best = has_sample ? softmax.best_class(sample, share) : 0;
    for (unsigned step = team / 2; step > 0; step /= 2) {
      const std::size_t theirs = __shfl_xor_sync(kWholeWarp, best, step);
      if (has_sample) best = softmax.better_class(sample, best, theirs);
    }
    float total = has_sample ? softmax.exponentiate(sample, share, best) : 0;
    for (unsigned step = team / 2; step > 0; step /= 2) total += __shfl_xor_sync(kWholeWarp, total, step);
    if (has_sample) softmax.finish(sample, share, best, total);
  }
}

}  // namespace ringside::kernels
