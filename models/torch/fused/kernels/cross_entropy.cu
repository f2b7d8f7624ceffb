// Cross-entropy and its gradient in one kernel. A block takes a row, and reads it twice, or to smooth labels
// three times.

#include "models/torch/fused/kernels/launch.hpp"
#include "models/torch/fused/kernels/pack.hpp"

namespace ringside::fused::kernels {
namespace {

/// As many warps as a warp has threads, so that one warp can combine the results of all.
constexpr int kLossThreads = kWarp * kWarp;
constexpr int kLossStride = kLossThreads * kPack;

/// The logarithm of the sum of the exponentials of a row's logits. Every thread of the block must call it.
__device__ float log_sum_exp(const Bf16* row, int classes, int width) {
  __shared__ float tops[kWarp];
  __shared__ float totals[kWarp];
  // `total` sums exp(logit - top), and is rescaled whenever `top` rises. That starts finite, since a thread may see no
  // class at all, and infinity less infinity is NaN.
  float top = -3e38F;
  float total = 0;
  for (int column = threadIdx.x * kPack; column < width; column += kLossStride) {
    Pack value = load(row + column);
    const float before = top;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (column + i >= classes) value[i] = -INFINITY;
      top = fmaxf(top, value[i]);
    }
    total *= __expf(before - top);
#pragma unroll
    for (int i = 0; i < kPack; ++i) total += __expf(value[i] - top);
  }
  const int lane = threadIdx.x % kWarp;
  const float warp_top = warp_max(top);
  const float warp_total = warp_sum(total * __expf(top - warp_top));
  if (lane == 0) {
    tops[threadIdx.x / kWarp] = warp_top;
    totals[threadIdx.x / kWarp] = warp_total;
  }
  __syncthreads();
  const float row_top = warp_max(tops[lane]);
  return row_top + logf(warp_sum(totals[lane] * __expf(tops[lane] - row_top)));
}

/// The sum of a row's logits. Every thread of the block must call it.
__device__ float sum_logits(const Bf16* row, int classes, int width) {
  __shared__ float sums[kWarp];
  float sum = 0;
  for (int column = threadIdx.x * kPack; column < width; column += kLossStride) {
    const Pack value = load(row + column);
#pragma unroll
    for (int i = 0; i < kPack; ++i) sum += column + i < classes ? value[i] : 0;
  }
  const float warp_total = warp_sum(sum);
  if (threadIdx.x % kWarp == 0) sums[threadIdx.x / kWarp] = warp_total;
  __syncthreads();
  return warp_sum(sums[threadIdx.x % kWarp]);
}

__global__ void __launch_bounds__(kLossThreads)
    score_rows(Bf16* logits, const Index* targets, int classes, int width, float smoothing, float* losses) {
  Bf16* row = logits + Index{blockIdx.x} * width;
  const Index given = targets[blockIdx.x];
  const bool is_class = given >= 0 && given < classes;
  const int target = is_class ? static_cast<int>(given) : 0;
  // The barrier in `log_sum_exp` keeps this read ahead of the gradient that overwrites it.
  const float chosen = widen(row[target]);
  const float log_total = log_sum_exp(row, classes, width);
  const float spread = smoothing / classes;
  const float expected = smoothing > 0 ? (1 - smoothing) * chosen + spread * sum_logits(row, classes, width) : chosen;

  float scale = 1;
  if (!is_class) scale = given == kIgnoredTarget ? 0 : NAN;
  if (threadIdx.x == 0) losses[blockIdx.x] = is_class ? log_total - expected : scale;
  for (int column = threadIdx.x * kPack; column < width; column += kLossStride) {
    Pack value = load(row + column);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float wanted = column + i == target ? 1 - smoothing + spread : spread;
      value[i] = column + i < classes ? scale * (__expf(value[i] - log_total) - wanted) : 0;
    }
    store(row + column, value);
  }
}

}  // namespace

void cross_entropy(const Matrix& shape, Index classes, Bf16* logits, const Index* targets, float* losses,
                   float smoothing, Stream stream) {
  const Launcher launcher("loss", stream);
  launcher.require_count("classes", classes, shape.width);
  launcher.require_packs("logits", shape.width, kLargestInt - kLossStride);
  launcher.require_count("rows", shape.rows, kLargestInt);
  launcher.launch(score_rows, dim3(shape.rows), dim3(kLossThreads), logits, targets, classes, shape.width, smoothing,
                  losses);
}

}  // namespace ringside::fused::kernels
