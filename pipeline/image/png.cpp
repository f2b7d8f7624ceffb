#include <fmt/core.h>
#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>

#include <ringside/error.hpp>

#include "pipeline/image/codecs.hpp"
#include "platform/storage/gzip.hpp"

namespace ringside::pipeline {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode(Canvas& canvas) {
    if (info_ == nullptr) throw Error("cannot start libpng");
    const std::size_t file_bytes = unread_.size();
    guard([this] {
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);             // `checked_size` has the better message.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // No pixel depends on metadata.
      png_read_info(png_, info_);
    });
    const Size size = checked_size(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    if (png_get_rowbytes(png_, info_) * size.height / storage::kGzipLargestRatio > file_bytes) {
      throw InputError(
          fmt::format("it is truncated: {} bytes cannot hold {} x {} pixels", file_bytes, size.width, size.height));
    }
    const Picture picture = canvas.make(size, 3);
    guard([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != picture.stride) png_error(png_, "unexpected pixel format");
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < picture.height; ++y) png_read_row(png_, picture.row(y), nullptr);
      }
    });
    return picture;
  }

 private:
  /// libpng reports an error by a jump, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guard(Calls calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    throw InputError(fmt::format("it cannot be decoded as PNG: {}", message_.data()));
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, std::size_t bytes) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "the file is truncated");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), bytes));
  }

  std::array<char, 200> message_{};
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture decode_png(std::string_view file, Canvas& canvas) { return PngReader(file).decode(canvas); }

std::string encode_png(const Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = picture.width;
  image.height = picture.height;
  image.format = picture.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  image.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(bytes, '\0');
  if (png_image_write_to_memory(&image, file.data(), &bytes, 0, picture.data, static_cast<png_int_32>(picture.stride),
                                nullptr) == 0)
    throw Error(fmt::format("cannot encode a PNG image: {}", image.message));
  file.resize(bytes);
  return file;
}

}  // namespace ringside::pipeline
