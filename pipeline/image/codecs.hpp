#pragma once

// Each decoder gives 8-bit RGB as Pillow's convert("RGB") does, and throws an `InputError` for a damaged file.

#include <memory>
#include <string>
#include <string_view>

#include "pipeline/image/picture.hpp"

namespace ringside::pipeline {

enum class ImageFormat { kNone, kJpeg, kPng, kWebp, kBmp, kNetpbm, kGif, kTiff };

ImageFormat image_format(std::string_view file);

/// Whether a file of this name is taken for an image without being opened.
bool has_image_ending(std::string_view name);

/// From 1 to 8, for a JPEG, PNG or WebP file. 1 if it has no readable tag.
int exif_orientation(std::string_view file);

/// A JPEG decoder, for one image after another.
class JpegDecoder {
 public:
  JpegDecoder();
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder();

  /// Reads the header. `file` must last until `decode`.
  Size open(std::string_view file);
  /// Decodes little more than `part` of the image, which is first shrunk by `divisor` if it is `fast`. The pixels are
  /// those that decoding all of it in that way would give.
  Picture decode(Rect part, int divisor, bool fast, Canvas& canvas);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Picture decode_png(std::string_view file, Canvas& canvas);

/// All of an image in any of the formats.
Picture decode_image(std::string_view file, JpegDecoder& jpeg, Canvas& canvas);

/// Returns a PNG file of a picture that has 1 or 3 channels.
std::string encode_png(const Picture& picture);

}  // namespace ringside::pipeline
