#pragma once

#include <string_view>

#include "pipeline/image/codecs.hpp"
#include "platform/base/plugin.hpp"

namespace ringside::pipeline {

/// Decodes the first frame of a BMP, Netpbm, GIF or TIFF file, as the other decoders do. Any thread may call it.
/// GraphicsMagick is a plug-in because it brings some thirty libraries with it.
inline constexpr base::Plugin<Picture(std::string_view file, ImageFormat format, Canvas& canvas)> kMagickPlugin{
    "magick", "GraphicsMagick", "install libgraphicsmagick1-dev, and build again"};

}  // namespace ringside::pipeline
