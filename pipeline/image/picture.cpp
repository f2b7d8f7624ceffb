#include "pipeline/image/picture.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <ringside/error.hpp>

namespace ringside::pipeline {

Size checked_size(std::int64_t width, std::int64_t height) {
  constexpr std::int64_t kMaxPixels = 178'956'970;
  constexpr std::int64_t kLongestSide = 1 << 20;
  if (width < 1 || height < 1) throw InputError(fmt::format("an image cannot have {} x {} pixels", width, height));
  if (std::max(width, height) > kLongestSide || width * height > kMaxPixels) {
    throw InputError(fmt::format("{} x {} pixels is too large: the limit is {} in all, and {} on a side", width, height,
                                 kMaxPixels, kLongestSide));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

Picture with_channels(const Picture& picture, int channels, Canvas& canvas) {
  if (picture.channels == channels) return picture;
  const Picture result = canvas.make(picture.size(), channels);
  for (int y = 0; y < picture.height; ++y) {
    const std::uint8_t* in = picture.row(y);
    std::uint8_t* out = result.row(y);
    for (int x = 0; x < picture.width; ++x, in += picture.channels, out += channels) {
      if (picture.channels < 3) {
        std::fill_n(out, channels, in[0]);
      } else if (channels == 3) {
        std::copy_n(in, 3, out);
      } else {
        *out = static_cast<std::uint8_t>((in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16);
      }
    }
  }
  return result;
}

Picture upright(const Picture& picture, int orientation, Canvas& canvas) {
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Picture result =
      canvas.make(transposed ? Size{picture.height, picture.width} : picture.size(), picture.channels);
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const int column = transposed ? y : x;
      const int row = transposed ? x : y;
      std::copy_n(
          picture.at(from_right ? picture.width - 1 - column : column, from_bottom ? picture.height - 1 - row : row),
          picture.channels, result.at(x, y));
    }
  }
  return result;
}

void to_planes(const Picture& picture, std::uint8_t* planes) {
  const Picture in = picture;  // A copy, which the stores cannot alias.
  for (int channel = 0; channel < in.channels; ++channel) {
    for (int y = 0; y < in.height; ++y) {
      for (int x = 0; x < in.width; ++x) *planes++ = in.at(x, y)[channel];
    }
  }
}

void from_planes(const std::uint8_t* planes, const Picture& picture) {
  const Picture out = picture;
  for (int channel = 0; channel < out.channels; ++channel) {
    for (int y = 0; y < out.height; ++y) {
      for (int x = 0; x < out.width; ++x) out.at(x, y)[channel] = *planes++;
    }
  }
}

}  // namespace ringside::pipeline
