#pragma once

// The arithmetic of every kernel, for one element. The CPU and CUDA back ends both compile this file, and only choose
// how to visit a kernel's `rows` by `columns` elements.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "platform/device/combine.hpp"
#include "platform/device/element.hpp"
#include "platform/device/normalize.hpp"
#include "platform/device/update.hpp"

namespace ringside::kernels {

struct Fill {
  float* values;
  float value;
  std::size_t count;

  [[nodiscard]] Extent extent() const { return {1, count}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t i) const { values[i] = value; }
};

struct ScaleBytes {
  float* values;
  const std::uint8_t* bytes;
  float scale;
  std::size_t count;

  [[nodiscard]] Extent extent() const { return {1, count}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t i) const {
    values[i] = static_cast<float>(bytes[i]) * scale;
  }
};

/// Adds a bias to each row, then raises the result to `floor`: 0 for ReLU, minus infinity for no activation.
struct AddBias {
  float* values;
  const float* bias;
  float floor;
  std::size_t rows;
  std::size_t columns;

  [[nodiscard]] Extent extent() const { return {rows, columns}; }
  RINGSIDE_ELEMENT void operator()(std::size_t row, std::size_t column) const {
    const float value = values[row * columns + column] + bias[column];
    values[row * columns + column] = value < floor ? floor : value;
  }
};

struct ReluBackward {
  float* gradients;
  const float* outputs;
  std::size_t count;

  [[nodiscard]] Extent extent() const { return {1, count}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t i) const {
    const float gradient = gradients[i];
    gradients[i] = outputs[i] > 0.0F ? gradient : 0.0F;
  }
};

/// Sums each column from the top down, so that the result does not depend on the back end.
struct SumColumns {
  float* sums;
  const float* values;
  std::size_t rows;
  std::size_t columns;

  [[nodiscard]] Extent extent() const { return {1, columns}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t column) const {
    float sum = 0.0F;
    for (std::size_t row = 0; row < rows; ++row) sum += values[row * columns + column];
    sums[column] = sum;
  }
};

/// For each sample: its loss and whether it is right (`scores`), and the loss's gradient times `scale`.
/// A label out of range gives a loss that is not a number.
struct SoftmaxCrossEntropy {
  float* scores;
  float* gradients;
  const float* logits;
  const std::int64_t* labels;
  float scale;
  std::size_t samples;
  std::size_t classes;

  [[nodiscard]] Extent extent() const { return {1, samples}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t sample) const {
    const float* in = logits + sample * classes;
    float* out = gradients + sample * classes;
    const auto label = static_cast<std::size_t>(labels[sample]);
    std::size_t best = 0;
    for (std::size_t i = 1; i < classes; ++i) best = in[i] > in[best] ? i : best;
    float total = 0.0F;
    for (std::size_t i = 0; i < classes; ++i) total += out[i] = expf(in[i] - in[best]);
    for (std::size_t i = 0; i < classes; ++i) out[i] = (out[i] / total - (i == label ? 1.0F : 0.0F)) * scale;
    scores[2 * sample] = label < classes ? logf(total) + (in[best] - in[label]) : NAN;
    scores[2 * sample + 1] = best == label ? 1.0F : 0.0F;
  }
};

}  // namespace ringside::kernels

// clang-format off
/// Expands `X(name)` once for each kernel.
#define RINGSIDE_FOR_EACH_KERNEL(X) \
  X(Fill)                           \
  X(Combine)                        \
  X(ScaleBytes)                     \
  X(NormalizeImages)                \
  X(FoldImages)                     \
  X(AddBias)                        \
  X(ReluBackward)                   \
  X(SumColumns)                     \
  X(SoftmaxCrossEntropy)            \
  X(SumSquares)                     \
  X(Convert)                        \
  X(PlanStep)                       \
  X(SgdStep)                        \
  X(AdamWStep)
// clang-format on
