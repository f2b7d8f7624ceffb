// What a linear layer does besides its products: the bias, its gradient, and GELU.

#include "models/torch/fused/kernels/columns.hpp"

namespace ringside::fused::kernels {
namespace {

// GELU's tanh form is z * (1 + tanh(u)) / 2 with u = sqrt(2 / pi) * (z + 0.044715 z^3), which is z * sigmoid(2u).
constexpr float kGeluSlope = 1.5957691216F;
constexpr float kGeluCubic = 0.044715F;

__device__ float gelu_gate(float z) { return __fdividef(1, 1 + __expf(-kGeluSlope * (z + kGeluCubic * z * z * z))); }

__device__ float gelu_derivative(float z) {
  const float gate = gelu_gate(z);
  return gate + z * gate * (1 - gate) * kGeluSlope * (1 + 3 * kGeluCubic * z * z);
}

__global__ void apply_gelu(const Bf16* __restrict__ x, const float* bias, Index rows, int width, Bf16* __restrict__ y) {
  const int column = first_column();
  const Pack shift = load(bias + column);
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Index at = row * width + column;
    Pack value = load(x + at) + shift;
#pragma unroll
    for (int i = 0; i < kPack; ++i) value[i] *= gelu_gate(value[i]);
    store(y + at, value);
  }
}

__global__ void gelu_gradient(const Bf16* __restrict__ dy, const Bf16* __restrict__ x, const float* bias, Index rows,
                              int width, Bf16* __restrict__ dx, float* scratch) {
  const int column = first_column();
  const Pack shift = load(bias + column);
  Pack sum{};
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const Index at = row * width + column;
    Pack gradient = load(dy + at);
    const Pack value = load(x + at) + shift;
#pragma unroll
    for (int i = 0; i < kPack; ++i) gradient[i] *= gelu_derivative(value[i]);
    sum += gradient;
    store(dx + at, gradient);
  }
  write_block_sums(sum, Pack{}, width, scratch);
}

__global__ void sum_columns(const Bf16* __restrict__ x, Index rows, int width, float* scratch) {
  const int column = first_column();
  Pack sum{};
#pragma unroll 2
  for (Index row = first_row(); row < rows; row += row_stride()) sum += load(x + row * width + column);
  write_block_sums(sum, Pack{}, width, scratch);
}

}  // namespace

void bias_gelu(const Matrix& shape, const Bf16* x, const float* bias, Bf16* y, Stream stream) {
  const Launcher launcher("GELU", stream);
  const auto [grid, block] = tile(launcher, shape);
  launcher.launch(apply_gelu, grid, block, x, bias, shape.rows, shape.width, y);
}

void bias_gelu_gradient(const BiasGeluGradient& call, Stream stream) {
  const Launcher launcher("GELU's gradient", stream);
  const auto [grid, block] = tile(launcher, call.shape);
  const auto [rows, width] = call.shape;
  launcher.launch(gelu_gradient, grid, block, call.dy, call.x, call.bias, rows, width, call.dx, call.scratch);
  finish_sums(launcher, call.scratch, grid.x, width, StoreSums{call.dbias, nullptr});
}

void column_sums(const Matrix& shape, const Bf16* x, float* sums, float* scratch, Stream stream) {
  const Launcher launcher("bias's gradient", stream);
  const auto [grid, block] = tile(launcher, shape);
  launcher.launch(sum_columns, grid, block, x, shape.rows, shape.width, scratch);
  finish_sums(launcher, scratch, grid.x, shape.width, StoreSums{sums, nullptr});
}

}  // namespace ringside::fused::kernels
