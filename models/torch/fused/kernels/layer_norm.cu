// The residual stream plus a branch, then layer normalisation. A warp takes a row and keeps it in registers, so each
// kernel is compiled for every number of packs that a thread may have to hold.

#include <array>

#include "models/torch/fused/kernels/columns.hpp"

namespace ringside::fused::kernels {
namespace {

constexpr int kRowsAtOnce = kThreads / kWarp;
/// The columns that a warp covers with one pack for each thread.
constexpr int kWarpSpan = kWarp * kPack;

__device__ int column_of(int pack) { return (pack * kWarp + threadIdx.x) * kPack; }

template <int kPacks>
__global__ void normalise_rows(const float* __restrict__ residual, const Bf16* __restrict__ branch, const float* weight,
                               const float* bias, Index rows, int width, float* __restrict__ sum, Bf16* __restrict__ y,
                               float2* __restrict__ statistics) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  Pack values[kPacks];
  float total = 0;
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) {
    if (column_of(pack) >= width) continue;
    const Index at = row * width + column_of(pack);
    const Pack before = load(residual + at);
    values[pack] = before + load_optional(branch, at);
    total = accumulate(total, values[pack]);
    store(sum + at, values[pack]);
  }
  const float mean = warp_sum(total) / width;

  float squares = 0;
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) {
    if (column_of(pack) >= width) continue;
    const Pack centred = values[pack] - repeat(mean);
    squares = accumulate(squares, centred * centred);
  }
  const float inverse = rsqrtf(warp_sum(squares) / width + kEpsilon);
  if (threadIdx.x == 0) statistics[row] = {mean, inverse};

#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) {
    const int column = column_of(pack);
    if (column >= width) continue;
    const Pack unit = (values[pack] - repeat(mean)) * repeat(inverse);
    store(y + row * width + column, unit * load(weight + column) + load(bias + column));
  }
}

/// Adds the warps' two sums for the columns of one pack, into the scratch that `finish_sums` reads.
__device__ void write_warp_sums(const Pack& first, const Pack& second, int pack, int width, float* scratch) {
  __shared__ float sums[2][kThreads * kPack];
  const int thread = threadIdx.y * kWarp + threadIdx.x;
  __syncthreads();  // Other threads may still be reading the sums of the pack before.
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    sums[0][thread * kPack + i] = first[i];
    sums[1][thread * kPack + i] = second[i];
  }
  __syncthreads();
  static_assert(kThreads == kWarpSpan, "each thread adds up one column");
  const int column = pack * kWarpSpan + thread;
  if (column >= width) return;
  for (int which = 0; which < 2; ++which) {
    float total = 0;
    for (int warp = 0; warp < kRowsAtOnce; ++warp) total += sums[which][warp * kWarpSpan + thread];
    scratch[(Index{blockIdx.x} * 2 + which) * width + column] = total;
  }
}

template <int kPacks>
__global__ void row_gradients(const float* __restrict__ dsum, const Bf16* __restrict__ dy,
                              const float* __restrict__ sum, const float* weight, const float2* statistics, Index rows,
                              int width, float* __restrict__ dresidual, Bf16* __restrict__ dbranch, float* scratch) {
  Pack dweight[kPacks] = {};
  Pack dbias[kPacks] = {};
  for (Index row = first_row(); row < rows; row += row_stride()) {
    const auto [mean, inverse] = statistics[row];
    // The row before the weight and the bias were applied, and its gradient.
    Pack unit[kPacks];
    Pack dunit[kPacks];
    float total = 0;
    float product = 0;
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const int column = column_of(pack);
      if (column >= width) continue;
      unit[pack] = (load(sum + row * width + column) - repeat(mean)) * repeat(inverse);
      const Pack gradient = load(dy + row * width + column);
      dunit[pack] = gradient * load(weight + column);
      dweight[pack] += gradient * unit[pack];
      dbias[pack] += gradient;
      total = accumulate(total, dunit[pack]);
      product = accumulate(product, dunit[pack] * unit[pack]);
    }
    const Pack through_mean = repeat(warp_sum(total) / width);
    const Pack through_variance = repeat(warp_sum(product) / width);
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      if (column_of(pack) >= width) continue;
      const Index at = row * width + column_of(pack);
      Pack gradient = load_optional(dsum, at);
      gradient += repeat(inverse) * (dunit[pack] - through_mean - unit[pack] * through_variance);
      store(dresidual + at, gradient);
      if (dbranch != nullptr) store(dbranch + at, gradient);
    }
  }
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) write_warp_sums(dweight[pack], dbias[pack], pack, width, scratch);
}

struct RowKernels {
  decltype(&normalise_rows<1>) forward;
  decltype(&row_gradients<1>) backward;
};

template <int... kIndices>
auto list_row_kernels(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{RowKernels{normalise_rows<kIndices + 1>, row_gradients<kIndices + 1>}...};
}

/// Those with the fewest packs that cover a row.
RowKernels row_kernels(const Launcher& launcher, const Matrix& shape) {
  launcher.require_packs("columns", shape.width, kWidestLayerNorm);
  launcher.require_count("rows", shape.rows, kLargestInt * kRowsAtOnce);
  const auto all = list_row_kernels(std::make_integer_sequence<int, kWidestLayerNorm / kWarpSpan>());
  return all.at(divide_up(shape.width, kWarpSpan) - 1);
}

}  // namespace

void add_layer_norm(const AddLayerNorm& call, Stream stream) {
  const Launcher launcher("layer norm", stream);
  const auto [rows, width] = call.shape;
  launcher.launch(row_kernels(launcher, call.shape).forward, dim3(divide_up(rows, kRowsAtOnce)),
                  dim3(kWarp, kRowsAtOnce), call.residual, call.branch, call.weight, call.bias, rows, width, call.sum,
                  call.y, reinterpret_cast<float2*>(call.statistics));
}

void add_layer_norm_gradient(const AddLayerNormGradient& call, Stream stream) {
  const Launcher launcher("layer norm's gradient", stream);
  const auto [rows, width] = call.shape;
  // This kernel needs so many registers that more blocks would only wait for a multiprocessor.
  const Index blocks = std::min<Index>(divide_up(rows, kRowsAtOnce), kBlocks / 2);
  launcher.launch(row_kernels(launcher, call.shape).backward, dim3(blocks), dim3(kWarp, kRowsAtOnce), call.dsum,
                  call.dy, call.sum, call.weight, reinterpret_cast<const float2*>(call.statistics), rows, width,
                  call.dresidual, call.dbranch, call.scratch);
  finish_sums(launcher, call.scratch, blocks, width, StoreSums{call.dweight, call.dbias});
}

}  // namespace ringside::fused::kernels
