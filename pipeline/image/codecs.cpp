#include "pipeline/image/codecs.hpp"

#include <fmt/format.h>
#include <webp/decode.h>

#include "pipeline/file_names.hpp"
#include "pipeline/image/magick/plugin.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/plugin.hpp"

namespace ringside::pipeline {
namespace {

using namespace std::string_view_literals;

Picture decode_webp(std::string_view file, Canvas& canvas) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(file.data());
  if (base::field<std::uint32_t>(file, 4) > file.size() - 8) throw InputError("it is a truncated WebP file");
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(bytes, file.size(), &features) != VP8_STATUS_OK) throw InputError("its WebP header is damaged");
  if (features.has_animation != 0) throw InputError("it is an animated WebP file: save one frame of it instead");
  const Picture picture = canvas.make(checked_size(features.width, features.height), 3);
  if (WebPDecodeRGBInto(bytes, file.size(), picture.data, picture.stride * picture.height,
                        static_cast<int>(picture.stride)) == nullptr) {
    throw InputError("its WebP data is damaged");
  }
  return picture;
}

Picture decode_rare_format(std::string_view file, Canvas& canvas) {
  static auto& decode = kMagickPlugin.load("reading BMP, GIF, TIFF or PPM");
  return decode(file, image_format(file), canvas);
}

[[noreturn]] void refuse(std::string_view file) {
  if (file.empty()) throw InputError("it is empty");
  if (file.find("ftyp") == 4) throw InputError("it is a HEIF or AVIF image: convert it to JPEG, PNG or WebP");
  throw InputError(fmt::format("it is not a JPEG, PNG, WebP, BMP, GIF, TIFF or PPM image: it starts with '{}'",
                               base::printable(file.substr(0, 24))));
}

}  // namespace

ImageFormat image_format(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (file.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") return ImageFormat::kWebp;
  if (file.starts_with("BM") && file.size() >= 18 && base::load<std::uint32_t>(&file[14]) <= 124)
    return ImageFormat::kBmp;
  if (file.starts_with('P') && file.find_first_of("123456") == 1 && file.find_first_of(" \t\r\n") == 2)
    return ImageFormat::kNetpbm;
  if (file.starts_with("GIF87a") || file.starts_with("GIF89a")) return ImageFormat::kGif;
  if (base::is_among(file.substr(0, 4), std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}))
    return ImageFormat::kTiff;
  return ImageFormat::kNone;
}

bool has_image_ending(std::string_view name) {
  constexpr std::array kEndings{"jpg"sv, "jpeg"sv, "png"sv,  "webp"sv, "jfif"sv, "jpe"sv, "bmp"sv,
                                "gif"sv, "tif"sv,  "tiff"sv, "ppm"sv,  "pgm"sv,  "pbm"sv, "pnm"sv};
  return base::is_among(ending_of(name), kEndings);
}

Picture decode_image(std::string_view file, JpegDecoder& jpeg, Canvas& canvas) {
  switch (image_format(file)) {
    case ImageFormat::kJpeg:
      return jpeg.decode(all_of(jpeg.open(file)), 1, false, canvas);
    case ImageFormat::kPng:
      return decode_png(file, canvas);
    case ImageFormat::kWebp:
      return decode_webp(file, canvas);
    case ImageFormat::kNone:
      refuse(file);
    default:
      return decode_rare_format(file, canvas);
  }
}

}  // namespace ringside::pipeline
