#include <libexif/exif-data.h>

#include "pipeline/image/codecs.hpp"
#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

constexpr std::string_view kExifMark("Exif\0\0", 6);

std::string_view exif_of_png(std::string_view file) {
  for (std::size_t at = 8; at + 8 <= file.size();) {
    const std::size_t length = base::load<std::uint32_t>(&file[at], true);
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

std::string_view exif_of_webp(std::string_view file) {
  for (std::size_t at = 12; at + 8 <= file.size();) {
    const std::size_t length = base::load<std::uint32_t>(&file[at + 4]);
    if (file.substr(at, 4) == "EXIF") return file.substr(at + 8, length);
    at += 8 + length + length % 2;
  }
  return {};
}

/// Of a JPEG file, or of EXIF data that starts with its mark. Damaged metadata is common, and spoils no pixel.
int orientation_in(std::string_view bytes) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()), exif_data_unref);
  const ExifEntry* tag = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (tag == nullptr || tag->format != EXIF_FORMAT_SHORT || tag->size < sizeof(ExifShort)) return 1;
  const int value = exif_get_short(tag->data, exif_data_get_byte_order(exif.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

}  // namespace

int exif_orientation(std::string_view file) {
  const ImageFormat format = image_format(file);
  if (format == ImageFormat::kJpeg) return orientation_in(file);
  if (format != ImageFormat::kPng && format != ImageFormat::kWebp) return 1;
  const std::string_view chunk = format == ImageFormat::kPng ? exif_of_png(file) : exif_of_webp(file);
  if (chunk.empty()) return 1;
  return orientation_in(std::string(chunk.starts_with(kExifMark) ? "" : kExifMark).append(chunk));
}

}  // namespace ringside::pipeline
