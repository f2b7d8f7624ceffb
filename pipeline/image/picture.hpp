#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ringside::pipeline {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

struct Rect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  [[nodiscard]] int right() const { return left + width; }
  [[nodiscard]] int bottom() const { return top + height; }
  [[nodiscard]] Size size() const { return {width, height}; }
  bool operator==(const Rect&) const = default;
};

/// Pillow's antialiased filters for resizing.
enum class Filter { kBilinear, kBicubic };

inline Rect all_of(Size size) { return {0, 0, size.width, size.height}; }

/// A view of pixels, each with its channels together.
struct Picture {
  std::uint8_t* data = nullptr;
  int width = 0;
  int height = 0;
  int channels = 0;
  std::size_t stride = 0;

  static Picture packed(std::uint8_t* data, Size size, int channels) {
    return {data, size.width, size.height, channels, static_cast<std::size_t>(size.width) * channels};
  }

  [[nodiscard]] Size size() const { return {width, height}; }
  [[nodiscard]] std::size_t row_bytes() const { return static_cast<std::size_t>(width) * channels; }
  [[nodiscard]] std::uint8_t* row(int y) const { return data + y * stride; }
  [[nodiscard]] std::uint8_t* at(int x, int y) const { return row(y) + static_cast<std::size_t>(x) * channels; }
  [[nodiscard]] Picture part(Rect rect) const {
    return {at(rect.left, rect.top), rect.width, rect.height, channels, stride};
  }
};

/// Memory for one picture at a time, which is kept for the next. SIMD code may run a little past a picture's end.
class Canvas {
 public:
  static constexpr std::size_t kSlack = 64;

  Picture make(Size size, int channels) {
    constexpr std::size_t kMaxKept = std::size_t{64} << 20U;  // One huge image must not cost memory for good.
    const std::size_t bytes = static_cast<std::size_t>(size.width) * size.height * channels + kSlack;
    if (bytes > bytes_.size() || (bytes_.size() > kMaxKept && bytes < bytes_.size() / 4)) {
      bytes_ = std::vector<std::uint8_t>();
      bytes_.resize(bytes);
    }
    return Picture::packed(bytes_.data(), size, channels);
  }

 private:
  std::vector<std::uint8_t> bytes_;
};

/// Throws unless an image of this size is worth making room for. The limit is Pillow's.
Size checked_size(std::int64_t width, std::int64_t height);

/// Grey is repeated, colour becomes grey as in Pillow, and alpha is dropped. `channels` is 1 or 3.
Picture with_channels(const Picture& picture, int channels, Canvas& canvas);

/// Turns a picture as it is meant to be seen, given an EXIF orientation from 1 to 8.
Picture upright(const Picture& picture, int orientation, Canvas& canvas);

/// These copy between a picture and [channels, height, width].
void to_planes(const Picture& picture, std::uint8_t* planes);
void from_planes(const std::uint8_t* planes, const Picture& picture);

}  // namespace ringside::pipeline
