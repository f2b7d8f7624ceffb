#pragma once

// A 7x7 convolution with stride 2 takes the same sums as a 4x4 convolution with stride 1 of the image's 2x2 patches,
// and cuDNN is much quicker at that when the image has few channels.
//
// Folded images are [samples, folded_channels(C), ceil(H / 2) + 3, ceil(W / 2) + 3], with their channels last. Pixel
// (y, x) of channel c lies at (y / 2 + 2, x / 2 + 2) of channel 4c + 2 (y % 2) + x % 2. Everything else is 0.

#include <ATen/core/Tensor.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/pixel_unshuffle.h>
#include <ATen/ops/zeros.h>

#include <cstdint>

namespace ringside::networks {

/// The patches of zeros that stand for the convolution's padding: before the image, and on both sides together.
constexpr std::int64_t kFoldMargin = 2;
constexpr std::int64_t kFoldMargins = 3;

/// Tensor cores take channels eight at a time.
constexpr std::int64_t folded_channels(std::int64_t channels) { return (4 * channels + 7) / 8 * 8; }

/// Folds images, in any memory order, into bf16.
inline at::Tensor fold_images(const at::Tensor& images) {
  const std::int64_t channels = images.size(1);
  const std::int64_t rows = (images.size(2) + 1) / 2;
  const std::int64_t columns = (images.size(3) + 1) / 2;
  at::Tensor even = images;
  if (images.size(2) % 2 != 0 || images.size(3) % 2 != 0)
    even = at::constant_pad_nd(images, {0, images.size(3) % 2, 0, images.size(2) % 2});
  const at::Tensor folded =
      at::zeros({images.size(0), rows + kFoldMargins, columns + kFoldMargins, folded_channels(channels)},
                images.options().dtype(at::kBFloat16));
  const at::Tensor patches = even.unflatten(2, {rows, 2}).unflatten(4, {columns, 2}).permute({0, 2, 4, 1, 3, 5});
  const at::Tensor inside = folded.narrow(1, kFoldMargin, rows).narrow(2, kFoldMargin, columns);
  inside.narrow(3, 0, 4 * channels).unflatten(3, {channels, 2, 2}).copy_(patches);
  return folded.permute({0, 3, 1, 2});
}

/// The 4x4 weight that stands for a 7x7 one. Gradients flow back through it.
inline at::Tensor fold_weight(const at::Tensor& weight) {
  const at::Tensor patches = at::pixel_unshuffle(at::constant_pad_nd(weight, {1, 0, 1, 0}), 2);
  return at::constant_pad_nd(patches, {0, 0, 0, 0, 0, folded_channels(weight.size(1)) - patches.size(1)});
}

}  // namespace ringside::networks
