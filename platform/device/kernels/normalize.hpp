#pragma once

// Turns images of bytes into what a model takes. Part of kernels.hpp.

#include <cstddef>
#include <cstdint>

#include "platform/base/number_formats.hpp"

namespace ringside::kernels {

/// Each value is its byte times its channel's `scale`, plus `offset`. The bytes have their channels last.
struct NormalizeImages {
  static constexpr std::size_t kMaxChannels = 4;

  std::byte* values;
  const std::uint8_t* bytes;
  float scale[kMaxChannels];
  float offset[kMaxChannels];
  /// Of the values: float32 or bfloat16.
  DataType type;
  bool channels_last;
  std::size_t images;
  std::size_t pixels;
  std::size_t channels;

  template <class Format>
  [[nodiscard]] RINGSIDE_ELEMENT typename Format::Stored value_of(std::uint8_t byte, std::size_t channel) const {
    return Format::store(static_cast<float>(byte) * scale[channel] + offset[channel]);
  }

  template <class Format, std::size_t kChannels, bool kChannelsLast>
  RINGSIDE_ELEMENT void one(std::size_t image, std::size_t pixel) const {
    auto* out = reinterpret_cast<typename Format::Stored*>(values) + image * pixels * kChannels;
    const std::uint8_t* in = bytes + image * pixels * kChannels;
    for (std::size_t channel = 0; channel < kChannels; ++channel) {
      out[kChannelsLast ? pixel * kChannels + channel : channel * pixels + pixel] =
          value_of<Format>(in[pixel * kChannels + channel], channel);
    }
  }

  /// Calls `visitor.visit<Format, kChannels>()` for this kernel's settings.
  template <class Visitor>
  RINGSIDE_ELEMENT void dispatch(Visitor visitor) const {
    if (type == DataType::kBfloat16) return with_channels<base::Bfloat16>(visitor);
    with_channels<base::Plain<float>>(visitor);
  }

 private:
  template <class Format, class Visitor>
  RINGSIDE_ELEMENT void with_channels(Visitor visitor) const {
    if (channels == 1) return visitor.template visit<Format, 1>();
    if (channels == 2) return visitor.template visit<Format, 2>();
    if (channels == 3) return visitor.template visit<Format, 3>();
    visitor.template visit<Format, kMaxChannels>();
  }
};

/// The rows or columns of a folded image: its 2x2 patches, with two of zeros before them and one after.
RINGSIDE_ELEMENT constexpr std::size_t folded_length(std::size_t pixels) { return (pixels + 1) / 2 + 3; }
/// The channels of a folded image. Tensor cores want a multiple of 8.
RINGSIDE_ELEMENT constexpr std::size_t folded_channels(std::size_t channels) { return (4 * channels + 7) / 8 * 8; }

/// Normalises images into the layout that `InputLayout::folded` describes. It writes the zeros too.
struct FoldImages {
  /// Its `values` are aligned to 16 bytes, and its `channels_last` plays no part.
  NormalizeImages normalize;
  std::size_t height;
  std::size_t width;

  /// Writes the `folded_channels(kChannels)` values at one row and column of a folded image to `out`.
  template <class Format, std::size_t kChannels>
  RINGSIDE_ELEMENT void patch(std::size_t image, std::size_t row, std::size_t column,
                              typename Format::Stored* out) const {
    for (std::size_t i = 0; i < folded_channels(kChannels); ++i) out[i] = 0;
    if (row < 2 || column < 2) return;
    for (std::size_t corner = 0; corner < 4; ++corner) {
      const std::size_t y = 2 * (row - 2) + corner / 2;
      const std::size_t x = 2 * (column - 2) + corner % 2;
      if (y >= height || x >= width) continue;
      const std::uint8_t* in = normalize.bytes + ((image * height + y) * width + x) * kChannels;
      for (std::size_t channel = 0; channel < kChannels; ++channel)
        out[4 * channel + corner] = normalize.value_of<Format>(in[channel], channel);
    }
  }

  [[nodiscard]] RINGSIDE_ELEMENT std::size_t patches() const { return folded_length(height) * folded_length(width); }
};

}  // namespace ringside::kernels
