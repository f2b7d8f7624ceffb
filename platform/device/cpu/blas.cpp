#include "platform/device/cpu/blas.hpp"

#include <algorithm>
#include <cstring>

#include "platform/base/host_memory.hpp"
#include "platform/device/cpu/tile_kernel.hpp"
#include "platform/device/cpu/transpose.hpp"

namespace ringside::device {
namespace {

// For products of up to a million multiply-adds, OpenBLAS's AVX-512 builds have kernels that neither repack their
// operands nor clear the result first. While `a` and one panel of `b` stay in the core's own cache, a layer takes a
// fifth less time as many such products than as one.
constexpr std::size_t kSmallProduct = 1'000'000;
constexpr std::size_t kKernelRows = 6;
constexpr std::size_t kPanelColumns = 64;
constexpr std::size_t kDeepestPanel = 1024;
constexpr std::size_t kLargestA = std::size_t{1} << 17U;

// Its kernels for Zen pack both operands and clear the result, which at a small batch takes a sixth of the time.
// Ringside's own packs only a few panels of `b`, this many floats, which stay in the core's second cache.
constexpr std::size_t kPanelFloats = std::size_t{1} << 15U;

int size(std::size_t value) { return static_cast<int>(value); }

}  // namespace

Blas::Blas() : scratch_(base::map_pages((kLargestA + kDeepestPanel * kPanelColumns) * sizeof(float))) {
  const std::string& core = library_.core_name();
  const bool has_small_kernels = core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids";
  const bool one_thread = library_.threads() == 1;
  prefers_tiles_ = has_small_kernels && one_thread;
  prefers_registers_ = core == "Zen" && one_thread;
}

void Blas::multiply(const Gemm& gemm) {
  if (prefers_tiles_ && fits_in_tiles(gemm) && gemm.m * gemm.n * gemm.k > kSmallProduct) {
    multiply_in_tiles(gemm);
  } else if (prefers_registers_ && fits_in_registers(gemm)) {
    multiply_in_registers(gemm);
  } else {
    multiply_whole(gemm);
  }
}

void Blas::multiply_whole(const Gemm& gemm) const {
  library_.multiply(gemm.transpose_a, gemm.transpose_b, size(gemm.m), size(gemm.n), size(gemm.k), gemm.a,
                    size(gemm.a_stride()), gemm.b, size(gemm.b_stride()), gemm.c, size(gemm.n));
}

bool Blas::fits_in_tiles(const Gemm& gemm) {
  return gemm.k > 0 && gemm.k <= kDeepestPanel && gemm.m * gemm.k <= kLargestA;
}

void Blas::multiply_in_tiles(const Gemm& gemm) {
  const auto [m, n, k] = std::tuple(gemm.m, gemm.n, gemm.k);
  auto* panel = scratch_.data<float>();
  const float* a = gemm.a;
  if (gemm.transpose_a) {
    float* upright = panel + kDeepestPanel * kPanelColumns;
    transpose(a, m, k, m, upright, k);
    a = upright;
  }
  const std::size_t tile_rows = kSmallProduct / (kPanelColumns * k) / kKernelRows * kKernelRows;
  for (std::size_t column = 0; column < n; column += kPanelColumns) {
    const std::size_t width = std::min(kPanelColumns, n - column);
    if (gemm.transpose_b) {
      transpose(gemm.b + column * k, k, width, k, panel, width);
    } else {
      for (std::size_t row = 0; row < k; ++row) {
        // The rows lie too far apart for the processor to foresee them.
        for (std::size_t line = 0; line < width && row + 8 < k; line += 16)
          __builtin_prefetch(gemm.b + (row + 8) * n + column + line);
        std::copy_n(gemm.b + row * n + column, width, panel + row * width);
      }
    }
    for (std::size_t row = 0; row < m; row += tile_rows) {
      library_.multiply(false, false, size(std::min(tile_rows, m - row)), size(width), size(k), a + row * k, size(k),
                        panel, size(width), gemm.c + row * n + column, size(n));
    }
  }
}

bool Blas::fits_in_registers(const Gemm& gemm) {
  return can_multiply_tiles() && fits_in_tiles(gemm) && std::min(gemm.m, gemm.n) >= Tile::kRows;
}

void Blas::pack_panels(const Gemm& gemm, std::size_t first, std::size_t end, float* panels) {
  constexpr std::size_t kWidth = Tile::kColumns;
  const std::size_t whole_end = end - (end - first) % kWidth;
  float* last = panels + (whole_end - first) * gemm.k;
  if (whole_end != end) std::fill_n(last, kWidth * gemm.k, 0.0F);
  for (std::size_t column = first; column < end && gemm.transpose_b; column += kWidth) {
    transpose(gemm.b + column * gemm.k, gemm.k, std::min(kWidth, end - column), gemm.k,
              panels + (column - first) * gemm.k, kWidth);
  }
  for (std::size_t row = 0; row < gemm.k && !gemm.transpose_b; ++row) {
    const float* from = gemm.b + row * gemm.n;
    for (std::size_t column = first; column < whole_end; column += kWidth)
      std::memcpy(panels + (column - first) * gemm.k + row * kWidth, from + column, kWidth * sizeof(float));
    if (whole_end != end) std::copy(from + whole_end, from + end, last + row * kWidth);
  }
}

void Blas::multiply_in_registers(const Gemm& gemm) {
  // A forward pass is turned round, so that the batch is packed and the weights are read where they lie.
  const bool turned = gemm.transpose_b && !gemm.transpose_a;
  const Gemm product = turned ? Gemm{gemm.c, gemm.b, gemm.a, false, true, gemm.n, gemm.m, gemm.k} : gemm;
  const auto [c, a, b, packs_a, transpose_b, m, n, k] = product;
  auto* panels = scratch_.data<float>();
  float* strips = panels + kPanelFloats;
  // The last rows overlap those before them.
  const auto top = [last = m - Tile::kRows](std::size_t row) { return std::min(row, last); };
  for (std::size_t row = 0; row < m && packs_a; row += Tile::kRows) {
    for (std::size_t step = 0; step < k; ++step)
      std::memcpy(strips + row * k + step * Tile::kRows, a + step * m + top(row), Tile::kRows * sizeof(float));
  }

  Tile tile{a, packs_a ? 1 : k, packs_a ? Tile::kRows : 1, panels, k, c, turned ? 1 : n, turned ? m : 1, 0};
  const std::size_t width = std::min<std::size_t>(kPanelFloats / k / Tile::kColumns, 8) * Tile::kColumns;
  for (std::size_t first = 0; first < n; first += width) {
    const std::size_t end = std::min(n, first + width);
    pack_panels(product, first, end, panels);
    for (std::size_t row = 0; row < m; row += Tile::kRows) {
      tile.a = packs_a ? strips + row * k : a + top(row) * k;
      for (std::size_t column = first; column < end; column += Tile::kColumns) {
        tile.panel = panels + (column - first) * k;
        tile.c = c + top(row) * tile.c_row_stride + column * tile.c_column_stride;
        tile.columns = std::min(Tile::kColumns, end - column);
        multiply_tile(tile);
      }
    }
  }
}

}  // namespace ringside::device
