// 3x3 max pooling with stride 2 and padding 1. A thread writes one pack, and the grid is (packs of a row, rows,
// images). A window's places are numbered from 0 to 8, row by row, and the bytes of a pack's winners move as one word.

#include <algorithm>

#include "models/torch/fused/kernels/launch.hpp"
#include "models/torch/fused/kernels/pack.hpp"

namespace ringside::fused::kernels {
namespace {

constexpr int kPoolThreads = 128;

/// One image's sizes.
struct Plane {
  /// Where a pixel of this block's image starts.
  [[nodiscard]] __device__ Index offset(int row, int column) const {
    return ((Index{blockIdx.z} * height + row) * width + column) * channels;
  }
  [[nodiscard]] Index elements() const { return Index{height} * width * channels; }
  [[nodiscard]] dim3 grid(Index images) const {
    return dim3(divide_up(width * channels / kPack, kPoolThreads), height, std::min(images, kMaxGridRows));
  }

  int height;
  int width;
  int channels;
};

struct Planes {
  Plane in;
  Plane out;
};

Planes planes_of(const Launcher& launcher, const Images& shape) {
  // Threads count along a row in an int, and a row's last block may overshoot.
  constexpr Index kLongestRow = kLargestInt - kPoolThreads * kPack;
  launcher.require_count("images", shape.count);
  launcher.require_count("rows of pixels", shape.height, kMaxGridRows);
  launcher.require_packs("channels", shape.channels, kLongestRow);
  launcher.require_count("columns of pixels", shape.width, kLongestRow / shape.channels);
  const auto plane = [&](Index height, Index width) {
    return Plane{static_cast<int>(height), static_cast<int>(width), static_cast<int>(shape.channels)};
  };
  return {plane(shape.height, shape.width), plane(pooled(shape.height), pooled(shape.width))};
}

__global__ void pool(const Bf16* __restrict__ x, Plane in, Plane out, Bf16* __restrict__ y,
                     std::uint64_t* __restrict__ winners) {
  const int along = (blockIdx.x * blockDim.x + threadIdx.x) * kPack;
  const int row = blockIdx.y;
  const int column = along / in.channels;
  const int channel = along % in.channels;
  if (column >= out.width) return;
  // If a window holds nothing above -infinity, its first pixel that is not padding wins.
  const unsigned first_place = (row == 0 ? 3 : 0) + (column == 0 ? 1 : 0);
  Pack best = repeat(-INFINITY);
  unsigned places[kPack];
#pragma unroll
  for (unsigned& place : places) place = first_place;
#pragma unroll
  for (int place = 0; place < 9; ++place) {
    const int h = 2 * row - 1 + place / 3;
    const int w = 2 * column - 1 + place % 3;
    if (h < 0 || w < 0 || h >= in.height || w >= in.width) continue;
    const Pack value = load(x + in.offset(h, w) + channel);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (value[i] > best[i] || std::isnan(value[i])) {
        best[i] = value[i];
        places[i] = place;
      }
    }
  }
  std::uint64_t word = 0;
#pragma unroll
  for (int i = 0; i < kPack; ++i) word |= std::uint64_t{places[i]} << 8 * i;
  const Index at = out.offset(row, 0) + along;
  store(y + at, best);
  winners[at / kPack] = word;
}

/// A pixel lies in up to four windows, and gathers the gradients of those that it won.
__global__ void unpool(const Bf16* __restrict__ dy, const std::uint64_t* __restrict__ winners, Plane in, Plane out,
                       Bf16* __restrict__ dx) {
  const int along = (blockIdx.x * blockDim.x + threadIdx.x) * kPack;
  const int h = blockIdx.y;
  const int w = along / in.channels;
  const int channel = along % in.channels;
  if (w >= in.width) return;
  Pack sum{};
#pragma unroll
  for (int window = 0; window < 4; ++window) {
    const int row = h / 2 + window / 2;
    const int column = w / 2 + window % 2;
    if (2 * row - 1 > h || 2 * column - 1 > w || row >= out.height || column >= out.width) continue;
    const Index at = out.offset(row, column) + channel;
    const Pack gradient = load(dy + at);
    const std::uint64_t word = winners[at / kPack];
    const unsigned place = (h - 2 * row + 1) * 3 + w - 2 * column + 1;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if ((word >> 8 * i & 0xff) == place) sum[i] += gradient[i];
    }
  }
  store(dx + in.offset(h, 0) + along, sum);
}

}  // namespace

void max_pool(const Images& shape, const Bf16* x, Bf16* y, std::uint8_t* winners, Stream stream) {
  const Launcher launcher("pooling", stream);
  const auto [in, out] = planes_of(launcher, shape);
  for (Index first = 0; first < shape.count; first += kMaxGridRows) {
    auto* words = reinterpret_cast<std::uint64_t*>(winners + first * out.elements());
    launcher.launch(pool, out.grid(shape.count - first), dim3(kPoolThreads), x + first * in.elements(), in, out,
                    y + first * out.elements(), words);
  }
}

void max_pool_gradient(const Images& shape, const Bf16* dy, const std::uint8_t* winners, Bf16* dx, Stream stream) {
  const Launcher launcher("pooling's gradient", stream);
  const auto [in, out] = planes_of(launcher, shape);
  for (Index first = 0; first < shape.count; first += kMaxGridRows) {
    const auto* words = reinterpret_cast<const std::uint64_t*>(winners + first * out.elements());
    launcher.launch(unpool, in.grid(shape.count - first), dim3(kPoolThreads), dy + first * out.elements(), words, in,
                    out, dx + first * in.elements());
  }
}

}  // namespace ringside::fused::kernels
