#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/image/picture.hpp"

namespace ringside::pipeline {

/// A filter along one axis, for some of the output pixels.
struct Taps {
  static constexpr int kBits = 14;

  /// For pixels [first, first + count) of a line of `from` pixels that is resized to `to`; backwards if `mirrored`.
  void prepare(int from, int to, int first, int count, bool mirrored, Filter filter);

  /// Some weights are negative, so a sum may lie outside the range of a byte.
  bool overshoots = false;

  /// The input pixels that matter.
  int begin = 0;
  int end = 0;
  /// Each output has `width` weights, for the inputs from its start, which counts from `begin`.
  int width = 0;
  std::vector<int> starts;
  /// In pairs, as two int16. An output's weights add up to 2 to the power of `kBits`.
  std::vector<std::uint32_t> weights;

  [[nodiscard]] int pairs() const { return (width + 1) / 2; }
  [[nodiscard]] int weight(std::size_t output, int tap) const {
    return static_cast<std::int16_t>(weights[output * pairs() + tap / 2] >> (tap % 2 * 16) & 0xffffU);
  }
};

/// Filters rows and then columns, rounding in between, as Pillow does. `from` lies in a canvas, and holds just the
/// pixels that matter.
void resize(const Picture& from, const Taps& across, const Taps& down, const Picture& to, Canvas& scratch);

}  // namespace ringside::pipeline
