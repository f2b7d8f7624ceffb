#pragma once

#include <string_view>

#include "pipeline/image/codecs.hpp"

namespace ringside {

/// What Ringside has GraphicsMagick do. Any thread may call these.
struct MagickPlugin {
  /// The first frame of a BMP, Netpbm, GIF or TIFF file, as the other decoders give it.
  Picture (*decode)(std::string_view file, ImageFormat format, Canvas& canvas);
  /// As `exif_orientation`.
  int (*orientation)(std::string_view file, ImageFormat format);
};

/// The entry to libringside_magick.so, which alone links GraphicsMagick.
extern "C" const MagickPlugin* ringside_magick_plugin();

}  // namespace ringside
