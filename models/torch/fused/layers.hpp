#pragma once

// The fused layers, as differentiable functions. Activations are bf16, parameters and their gradients are fp32, and
// widths are multiples of 8. Other types and shapes are an `InputError`.
//
// Results lie on the input's device, and images among them have their channels last. Inputs may lie in memory in any
// way, at the cost of a copy. Work goes to LibTorch's current stream, and the host never waits for it.

#include <ATen/core/Tensor.h>

#include <optional>

namespace ringside::fused {

using at::Tensor;

enum class Activation { kNone, kRelu };

struct BatchNormState {
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_variance;
  /// False for a frozen layer.
  bool learns = true;
};

/// One result under two names, which share memory. If it is used twice, use each name once: their gradients then arrive
/// apart, and are added inside the kernel.
struct Twins {
  Tensor first;
  Tensor second;
};

/// Training's batch norm of images, plus the shortcut, then the activation. It updates the running statistics. If it
/// is frozen, or has one value for each channel and so no variance, it normalises by them instead, and leaves them.
Twins batch_norm(const Tensor& x, const BatchNormState& state, const std::optional<Tensor>& shortcut,
                 Activation activation);

/// 3x3 max pooling with stride 2 and padding 1.
Tensor max_pool(const Tensor& x);

struct Normalised {
  /// In fp32.
  Tensor sum;
  Tensor y;
};

/// Adds a branch to the residual stream, an fp32 matrix up to 2,048 wide, and normalises each row of the sum.
Normalised add_layer_norm(const Tensor& residual, const std::optional<Tensor>& branch, const Tensor& weight,
                          const Tensor& bias);

/// A linear layer on the rows of a matrix. Only the width of its result must be a multiple of 8.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias);
/// The same, then GELU in its tanh form.
Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// An output layer with no bias and any number of classes, then each row's cross-entropy in fp32. A target of -100 is
/// ignored, as by LibTorch. Any other that is not a class makes its loss NaN, since the host cannot wait to look.
Tensor head_losses(const Tensor& x, const Tensor& weight, const Tensor& targets, double label_smoothing = 0);

}  // namespace ringside::fused
