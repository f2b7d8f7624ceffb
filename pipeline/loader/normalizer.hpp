#pragma once

#include <cstddef>

#include <ringside/dataset.hpp>
#include <ringside/device.hpp>

#include "platform/device/backend.hpp"

namespace ringside::pipeline {

/// Normalises batches of images on a stream. One output serves them all, since the stream runs in order.
class Normalizer {
 public:
  /// `data` has a normalisation, and `delivered` is its `delivered_spec` for some layout.
  Normalizer(const Device& device, const Dataset& data, const SampleSpec& delivered, std::size_t largest_batch)
      : values_(device.allocate(largest_batch * delivered.input.bytes())),
        height_(data.spec().input.shape[0]),
        width_(data.spec().input.shape[1]),
        folded_(delivered.folded) {
    const Normalization rule = data.normalization().value_or(Normalization{});
    kernel_.type = delivered.input.type;
    kernel_.channels_last = delivered.channels_last;
    kernel_.channels = rule.mean.size();
    kernel_.pixels = height_ * width_;
    for (std::size_t channel = 0; channel < kernel_.channels; ++channel) {
      kernel_.scale[channel] = 1 / (255 * rule.deviation[channel]);
      kernel_.offset[channel] = -rule.mean[channel] / rule.deviation[channel];
    }
  }

  /// Returns where the values will be: at `values`, or if that is null in its own output.
  const std::byte* run(Stream& stream, const std::byte* bytes, std::size_t images, void* values) {
    kernel_.values = values != nullptr ? static_cast<std::byte*>(values) : values_.data();
    kernel_.bytes = reinterpret_cast<const std::uint8_t*>(bytes);
    kernel_.images = images;
    if (folded_) {
      device::launch(stream, kernels::FoldImages{kernel_, height_, width_});
    } else {
      device::launch(stream, kernel_);
    }
    return kernel_.values;
  }

  [[nodiscard]] std::size_t bytes() const { return values_.bytes(); }

 private:
  Buffer values_;
  std::size_t height_;
  std::size_t width_;
  bool folded_;
  kernels::NormalizeImages kernel_{};
};

}  // namespace ringside::pipeline
