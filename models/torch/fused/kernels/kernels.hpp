#pragma once

// The entries of libringside_fused_kernels.so, which knows nothing of LibTorch. Each queues its kernels on a stream and
// returns, so it can be captured in a graph. It throws `InputError` for sizes that it cannot take, and `Error` if CUDA
// refuses a launch. Every sum is taken in a fixed order, with no atomics, so results repeat bit for bit.
//
// Arrays are dense, lie on the stream's GPU, and start at a multiple of `kAlignment` bytes. They do not overlap.

#include <cstdint>

namespace ringside::fused::kernels {

using Index = std::int64_t;
/// A `cudaStream_t`.
using Stream = void*;

struct Bf16 {
  std::uint16_t bits;
};

/// A thread moves this many neighbours at once, so widths must be multiples of it.
constexpr int kPack = 8;
constexpr int kAlignment = 16;
/// The most blocks that share a column's sum: four for each of an H100's multiprocessors.
constexpr int kBlocks = 528;
constexpr int kWidestLayerNorm = 2048;

/// LibTorch's defaults.
constexpr float kEpsilon = 1e-5F;
constexpr float kMomentum = 0.1F;
constexpr Index kIgnoredTarget = -100;

/// The sizes of a row-major matrix. Images with their channels last are matrices too, with a row for each pixel.
struct Matrix {
  Index rows;
  Index width;
};

/// The length of every `scratch` below.
constexpr Index scratch_floats(Index width) { return width * 2 * kBlocks; }

/// y = ReLU(normalised x + shortcut), with each column normalised by its own mean and variance.
struct BatchNorm {
  Matrix shape;
  const Bf16* x;
  /// May be null.
  const Bf16* shortcut;
  const float* weight;
  const float* bias;
  /// These two are updated, and need no alignment.
  float* running_mean;
  float* running_variance;
  Bf16* y;
  /// Gets a bit for each element, which is all that the backward pass needs of y. If it is null there is no ReLU.
  std::uint8_t* mask;
  /// Gets four rows: the mean, the inverse of the deviation, and the scale and the shift that were applied.
  float* statistics;
  float* scratch;
  /// Normalises by the running statistics instead, and leaves them as they are.
  bool frozen = false;
};

struct BatchNormGradient {
  Matrix shape;
  const Bf16* dy;
  /// The gradient from y's second use. May be null.
  const Bf16* second_dy;
  const Bf16* x;
  const std::uint8_t* mask;
  const float* statistics;
  Bf16* dx;
  /// Gets the gradient before ReLU, which is also the shortcut's. May be null if `second_dy` is.
  Bf16* gated;
  float* dweight;
  float* dbias;
  float* scratch;
  bool frozen = false;
};

void batch_norm(const BatchNorm& call, Stream stream);
void batch_norm_gradient(const BatchNormGradient& call, Stream stream);

/// The sizes of images before pooling. Their channels come last.
struct Images {
  Index count;
  Index height;
  Index width;
  Index channels;
};

constexpr Index pooled(Index size) { return (size + 1) / 2; }

/// 3x3 max pooling with stride 2 and padding 1. `winners` gets each result's place in its window.
void max_pool(const Images& shape, const Bf16* x, Bf16* y, std::uint8_t* winners, Stream stream);
void max_pool_gradient(const Images& shape, const Bf16* dy, const std::uint8_t* winners, Bf16* dx, Stream stream);

/// sum = residual + branch, and y is the sum with each row normalised.
struct AddLayerNorm {
  Matrix shape;
  const float* residual;
  /// May be null.
  const Bf16* branch;
  const float* weight;
  const float* bias;
  float* sum;
  Bf16* y;
  /// Gets two for each row: the mean, and the inverse of the deviation.
  float* statistics;
};

struct AddLayerNormGradient {
  Matrix shape;
  /// May be null.
  const float* dsum;
  const Bf16* dy;
  const float* sum;
  const float* weight;
  const float* statistics;
  float* dresidual;
  /// May be null.
  Bf16* dbranch;
  float* dweight;
  float* dbias;
  float* scratch;
};

void add_layer_norm(const AddLayerNorm& call, Stream stream);
void add_layer_norm_gradient(const AddLayerNormGradient& call, Stream stream);

struct BiasGeluGradient {
  Matrix shape;
  const Bf16* dy;
  const Bf16* x;
  const float* bias;
  Bf16* dx;
  float* dbias;
  float* scratch;
};

/// y = GELU(x + bias), in the tanh form.
void bias_gelu(const Matrix& shape, const Bf16* x, const float* bias, Bf16* y, Stream stream);
void bias_gelu_gradient(const BiasGeluGradient& call, Stream stream);
/// The gradient of a bias that no GELU follows.
void column_sums(const Matrix& shape, const Bf16* x, float* sums, float* scratch, Stream stream);

/// Each row's cross-entropy over its first `classes` logits, which are overwritten by that loss's gradient. The rest of
/// the row becomes 0. A target of `kIgnoredTarget` makes the loss and the gradient 0, and any other that is not a class
/// makes them NaN. `smoothing` is the share of the target's probability that is spread over all classes.
void cross_entropy(const Matrix& shape, Index classes, Bf16* logits, const Index* targets, float* losses,
                   float smoothing, Stream stream);

}  // namespace ringside::fused::kernels
