// Batch normalisation with a shortcut and ReLU. Each pass sums down the columns, then writes its result. The sums go
// from the last row to the first, since the kernel before them leaves its last rows in the L2 cache.

#include "models/torch/fused/kernels/columns.hpp"

namespace ringside::fused::kernels {
namespace {

/// The rows of `statistics`.
enum Statistic { kMean, kInverseDeviation, kScale, kShift };

/// Sums about the first row, so that a large mean does not swamp the variance.
__global__ void sum_moments(const Bf16* __restrict__ x, Index rows, int width, float* scratch) {
  const int column = first_column();
  const Pack origin = load(x + column);
  Pack sum{};
  Pack squares{};
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Pack centred = load(x + (rows - 1 - row) * width + column) - origin;
    sum += centred;
    squares += centred * centred;
  }
  write_block_sums(sum, squares, width, scratch);
}

__device__ void write_statistics(const BatchNorm& call, int column, float mean, float variance) {
  const float inverse = rsqrtf(variance + kEpsilon);
  const float scale = call.weight[column] * inverse;
  const float shift = call.bias[column] - mean * scale;
  call.statistics[kMean * call.shape.width + column] = mean;
  call.statistics[kInverseDeviation * call.shape.width + column] = inverse;
  call.statistics[kScale * call.shape.width + column] = scale;
  call.statistics[kShift * call.shape.width + column] = shift;
}

__global__ void take_running_statistics(BatchNorm call) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column < call.shape.width)
    write_statistics(call, column, call.running_mean[column], call.running_variance[column]);
}

struct FinishMoments {
  __device__ void operator()(int column, float sum, float squares) const {
    const float offset = sum / rows;
    float variance = squares / rows - offset * offset;
    if (variance < 0) variance = 0;  // Unlike fmaxf, this keeps a NaN.
    const float mean = widen(call.x[column]) + offset;
    write_statistics(call, column, mean, variance);
    const float unbiased = variance * rows / fmaxf(rows - 1, 1);
    call.running_mean[column] += kMomentum * (mean - call.running_mean[column]);
    call.running_variance[column] += kMomentum * (unbiased - call.running_variance[column]);
  }

  BatchNorm call;
  float rows;
};

/// Applies ReLU, and returns a bit for each element that passes. A NaN passes.
__device__ std::uint8_t rectify(Pack& value) {
  unsigned bits = 0;
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    if (value[i] <= 0) {
      value[i] = 0;
    } else {
      bits |= 1U << i;
    }
  }
  return bits;
}

__global__ void normalise_columns(const Bf16* __restrict__ x, const Bf16* __restrict__ shortcut,
                                  const float* statistics, Index rows, int width, Bf16* __restrict__ y,
                                  std::uint8_t* __restrict__ mask) {
  const int column = first_column();
  const Pack scale = load(statistics + kScale * width + column);
  const Pack shift = load(statistics + kShift * width + column);
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Index at = row * width + column;
    Pack value = load(x + at);
    const Pack added = load_optional(shortcut, at);
    value = value * scale + shift + added;
    if (mask != nullptr) mask[at / kPack] = rectify(value);
    store(y + at, value);
  }
}

/// Takes a gradient back through ReLU, if there was one.
__device__ Pack gate(Pack gradient, const std::uint8_t* mask, Index at) {
  const unsigned bits = mask != nullptr ? mask[at / kPack] : 0xff;
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    if ((bits >> i & 1) == 0) gradient[i] = 0;
  }
  return gradient;
}

__global__ void sum_gradient_moments(const Bf16* __restrict__ dy, const Bf16* __restrict__ second_dy,
                                     const Bf16* __restrict__ x, const std::uint8_t* __restrict__ mask,
                                     const float* statistics, Index rows, int width, Bf16* __restrict__ gated,
                                     float* scratch) {
  const int column = first_column();
  const Pack mean = load(statistics + kMean * width + column);
  Pack sum{};
  Pack product{};
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Index at = (rows - 1 - row) * width + column;
    const Pack first = load(dy + at);
    const Pack value = load(x + at);
    const Pack gradient = gate(first + load_optional(second_dy, at), mask, at);
    if (gated != nullptr) store(gated + at, gradient);
    sum += gradient;
    product += gradient * (value - mean);
  }
  write_block_sums(sum, product, width, scratch);
}

struct FinishGradients {
  __device__ void operator()(int column, float sum, float product) const {
    dbias[column] = sum;
    dweight[column] = product * inverse_deviation[column];
  }

  const float* inverse_deviation;
  float* dweight;
  float* dbias;
};

/// Within a column, dx is scale * dy plus a straight line in x, which carries what x did to the mean and the variance.
/// It did nothing to those of a frozen layer.
__global__ void input_gradient(const Bf16* __restrict__ dy, const Bf16* __restrict__ x,
                               const std::uint8_t* __restrict__ mask, const float* statistics, const float* dweight,
                               const float* dbias, Index rows, int width, bool frozen, Bf16* __restrict__ dx) {
  const int column = first_column();
  const Pack mean = load(statistics + kMean * width + column);
  const Pack inverse = load(statistics + kInverseDeviation * width + column);
  const Pack scale = load(statistics + kScale * width + column);
  Pack slope = frozen ? Pack{} : load(dweight + column);
  Pack offset = frozen ? Pack{} : load(dbias + column);
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    slope[i] *= -scale[i] * inverse[i] / rows;
    offset[i] = -scale[i] * offset[i] / rows - slope[i] * mean[i];
  }
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Index at = row * width + column;
    const Pack gradient = gate(load(dy + at), mask, at);
    store(dx + at, scale * gradient + slope * load(x + at) + offset);
  }
}

}  // namespace

void batch_norm(const BatchNorm& call, Stream stream) {
  const Launcher launcher("batch norm", stream);
  const auto [grid, block] = tile(launcher, call.shape);
  const auto [rows, width] = call.shape;
  if (call.frozen) {
    launcher.launch(take_running_statistics, dim3(divide_up(width, kThreads)), dim3(kThreads), call);
  } else {
    launcher.launch(sum_moments, grid, block, call.x, rows, width, call.scratch);
    finish_sums(launcher, call.scratch, grid.x, width, FinishMoments{call, static_cast<float>(rows)});
  }
  launcher.launch(normalise_columns, grid, block, call.x, call.shortcut, call.statistics, rows, width, call.y,
                  call.mask);
}

void batch_norm_gradient(const BatchNormGradient& call, Stream stream) {
  const Launcher launcher("batch norm's gradient", stream);
  const auto [grid, block] = tile(launcher, call.shape);
  const auto [rows, width] = call.shape;
  launcher.launch(sum_gradient_moments, grid, block, call.dy, call.second_dy, call.x, call.mask, call.statistics, rows,
                  width, call.gated, call.scratch);
  finish_sums(launcher, call.scratch, grid.x, width,
              FinishGradients{call.statistics + kInverseDeviation * width, call.dweight, call.dbias});
  const bool is_gated = call.gated != nullptr;
  launcher.launch(input_gradient, grid, block, is_gated ? call.gated : call.dy, call.x, is_gated ? nullptr : call.mask,
                  call.statistics, call.dweight, call.dbias, rows, width, call.frozen, call.dx);
}

}  // namespace ringside::fused::kernels
