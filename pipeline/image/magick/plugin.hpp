#pragma once

#include <string_view>

#include "pipeline/image/codecs.hpp"

namespace ringside {

/// Decodes the first frame of a BMP, Netpbm, GIF or TIFF file, as the other decoders do. Any thread may call it. It is
/// the entry to libringside_magick.so, which alone links GraphicsMagick.
extern "C" void ringside_magick_decode(std::string_view file, ImageFormat format, Canvas& canvas, Picture& picture);

}  // namespace ringside
