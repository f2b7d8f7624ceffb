#pragma once

// The arguments and the arithmetic of every kernel. The CPU and CUDA back ends both compile this file, and choose only
// how to visit a kernel's elements, and the order of its sums.
//
// A kernel whose elements are independent has `for_each(loop)`. That calls the back end's `loop(count, apply,
// arrays...)`, which must call `apply(arrays[i]...)` once for each i below `count`, in any order.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "platform/base/number_formats.hpp"
#include "platform/device/kernels/combine.hpp"
#include "platform/device/kernels/normalize.hpp"
#include "platform/device/kernels/update.hpp"

namespace ringside::kernels {

struct Fill {
  float* values;
  float value;
  std::size_t count;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    const auto fill = [*this](float& element) { element = value; };
    loop(count, fill, values);
  }
};

struct ScaleBytes {
  float* values;
  const std::uint8_t* bytes;
  float scale;
  std::size_t count;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    const auto convert = [*this](float& value, std::uint8_t byte) { value = static_cast<float>(byte) * scale; };
    loop(count, convert, values, bytes);
  }
};

/// Adds a bias to each row, then raises the result to `floor`: 0 for ReLU, minus infinity for no activation.
struct AddBias {
  float* values;
  const float* bias;
  float floor;
  std::size_t rows;
  std::size_t columns;

  RINGSIDE_ELEMENT void operator()(std::size_t row, std::size_t column) const {
    const float value = values[row * columns + column] + bias[column];
    values[row * columns + column] = value < floor ? floor : value;
  }
};

struct ReluBackward {
  float* gradients;
  const float* outputs;
  std::size_t count;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    const auto gate = [](float& gradient, float output) {
      const float incoming = gradient;  // Loaded in either case, so that there is no branch.
      gradient = output > 0.0F ? incoming : 0.0F;
    };
    loop(count, gate, gradients, outputs);
  }
};

/// Sums each column, in an order that depends only on the sizes and the kind of device. The CPU goes from the top down.
struct SumColumns {
  float* sums;
  const float* values;
  std::size_t rows;
  std::size_t columns;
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
  /// The share of the label's probability that is spread over all classes.
  float smoothing = 0;
  /// Unless it is null, it gets 1 for each sample whose label is among its five best classes, else 0.
  float* in_top_five = nullptr;

  /// The classes that one thread takes: `first`, and every `stride`-th after it.
  struct Share {
    std::size_t first;
    std::size_t stride;
  };

  /// The one with the larger logit, or the earlier on a tie.
  [[nodiscard]] RINGSIDE_ELEMENT std::size_t better_class(std::size_t sample, std::size_t a, std::size_t b) const {
    const float* in = logits + sample * classes;
    return in[b] > in[a] || (in[b] == in[a] && b < a) ? b : a;
  }

  /// The best of class 0 and the share.
  [[nodiscard]] RINGSIDE_ELEMENT std::size_t best_class(std::size_t sample, Share share) const {
    std::size_t best = 0;
    for (std::size_t i = share.first; i < classes; i += share.stride) best = better_class(sample, best, i);
    return best;
  }

  /// Leaves the share's exponentials in the gradients, and returns their sum. `best` is the whole sample's.
  [[nodiscard]] RINGSIDE_ELEMENT float exponentiate(std::size_t sample, Share share, std::size_t best) const {
    const float* in = logits + sample * classes;
    float* out = gradients + sample * classes;
    const float top = in[best];
    float total = 0.0F;
    for (std::size_t i = share.first; i < classes; i += share.stride) {
      out[i] = expf(in[i] - top);
      total += out[i];
    }
    return total;
  }

  /// `total` is the whole sample's. The first share writes the scores.
  RINGSIDE_ELEMENT void finish(std::size_t sample, Share share, std::size_t best, float total) const {
    const float* in = logits + sample * classes;
    float* out = gradients + sample * classes;
    const auto label = static_cast<std::size_t>(labels[sample]);
    const float spread = smoothing / static_cast<float>(classes);
    for (std::size_t i = share.first; i < classes; i += share.stride)
      out[i] = (out[i] / total - (i == label ? 1.0F - smoothing + spread : spread)) * scale;
    if (share.first != 0) return;
    scores[2 * sample] = NAN;
    scores[2 * sample + 1] = best == label ? 1.0F : 0.0F;
    if (label >= classes) return;
    float loss = logf(total) + (in[best] - in[label]);
    for (std::size_t i = 0; smoothing > 0 && i < classes; ++i) loss += spread * (in[label] - in[i]);
    scores[2 * sample] = loss;
    if (in_top_five == nullptr) return;
    std::size_t better = 0;
    for (std::size_t i = 0; i < classes; ++i) better += better_class(sample, label, i) != label ? 1 : 0;
    in_top_five[sample] = better < 5 ? 1.0F : 0.0F;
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
  X(PlanParameter)                  \
  X(SgdStep)                        \
  X(AdamWStep)
// clang-format on
