#include "pipeline/image/magick/plugin.hpp"

#include <fmt/core.h>
#include <magick/api.h>

#include <array>
#include <cstring>
#include <memory>

#include "pipeline/bytes.hpp"

// OpenMP's own header is not there for every compiler.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace ringside {
namespace {

/// GraphicsMagick's names, in the order of `ImageFormat`. Naming the format keeps all its other readers out.
constexpr std::array kCoders{"", "JPEG", "PNG", "WEBP", "BMP", "PNM", "GIF", "TIFF"};

/// Keeps GraphicsMagick on the calling thread, since the loader has its own, and leaves that thread's setting as it
/// was.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

class MagickReader {
 public:
  using Frame = std::unique_ptr<::Image, decltype(&DestroyImageList)>;

  MagickReader(std::string_view file, ImageFormat format)
      : file_(file), coder_(kCoders.at(static_cast<std::size_t>(format))) {
    GetExceptionInfo(&fault_);
    *fmt::format_to_n(request_->filename, MaxTextExtent - 1, "{}:", coder_).out = '\0';
    *fmt::format_to_n(request_->magick, MaxTextExtent - 1, "{}", coder_).out = '\0';
    request_->subrange = 1;  // Only the first frame.
  }
  MagickReader(const MagickReader&) = delete;
  MagickReader& operator=(const MagickReader&) = delete;
  ~MagickReader() { DestroyExceptionInfo(&fault_); }

  /// Null if the header is damaged.
  Frame header() { return {PingBlob(request_.get(), file_.data(), file_.size(), &fault_), DestroyImageList}; }

  Frame whole() {
    // The header alone first, so that nothing is set aside for an absurd size.
    if (const Frame described = header()) checked_size(described->columns, described->rows);
    check(true);
    Frame frame(BlobToImage(request_.get(), file_.data(), file_.size(), &fault_), DestroyImageList);
    check(frame && frame->exception.severity < ErrorException);
    if (frame->colorspace == CMYKColorspace) check(TransformColorspace(frame.get(), RGBColorspace) == MagickPass);
    return frame;
  }

  void copy_pixels(const ::Image& frame, const Picture& to) {
    for (int y = 0; y < to.height; ++y)
      check(DispatchImage(&frame, 0, y, to.width, 1, "RGB", CharPixel, to.row(y), &fault_) == MagickPass);
  }

 private:
  void check(bool succeeded) const {
    if (succeeded && fault_.severity < ErrorException) return;
    if (fault_.severity == ResourceLimitError) throw InputError(fmt::format("it is too large to decode as {}", coder_));
    const std::string_view reason = fault_.reason != nullptr ? fault_.reason : "";
    throw InputError(fmt::format("it is a truncated or damaged {} file: {}", coder_, excerpt(reason, 100)));
  }

  OneThread one_thread_;
  std::string_view file_;
  const char* coder_;
  std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> request_{CloneImageInfo(nullptr), DestroyImageInfo};
  ExceptionInfo fault_{};
};

Picture decode(std::string_view file, ImageFormat format, Canvas& canvas) {
  MagickReader reader(file, format);
  const MagickReader::Frame frame = reader.whole();
  const Size size = checked_size(frame->columns, frame->rows);
  if (format == ImageFormat::kTiff && frame->orientation > TopLeftOrientation) {
    // In TIFF the tag says how the rows are stored, so Pillow always follows it.
    Canvas spare;
    const Picture stored = spare.make(size, 3);
    reader.copy_pixels(*frame, stored);
    return upright(stored, frame->orientation, canvas);
  }
  // A GIF's frame may cover only a part of its screen, and the rest then has the first colour.
  const Rect part = format == ImageFormat::kGif ? Rect{static_cast<int>(frame->page.x), static_cast<int>(frame->page.y),
                                                       size.width, size.height}
                                                : all_of(size);
  const Size screen = format == ImageFormat::kGif
                          ? checked_size(std::max<std::int64_t>(frame->page.width, part.right()),
                                         std::max<std::int64_t>(frame->page.height, part.bottom()))
                          : size;
  const Picture picture = canvas.make(screen, 3);
  if (screen != size) {
    const PixelPacket first = frame->colors > 0 ? frame->colormap[0] : PixelPacket{};
    const std::array colour{ScaleQuantumToChar(first.red), ScaleQuantumToChar(first.green),
                            ScaleQuantumToChar(first.blue)};
    for (std::size_t at = 0; at < picture.stride * picture.height; ++at) picture.data[at] = colour.at(at % 3);
  }
  reader.copy_pixels(*frame, picture.part(part));
  return picture;
}

/// Damaged metadata is common, and spoils no pixel.
int orientation(std::string_view file, ImageFormat format) {
  MagickReader reader(file, format);
  const MagickReader::Frame header = reader.header();
  const ImageAttribute* tag = header ? GetImageAttribute(header.get(), "EXIF:Orientation") : nullptr;
  const int value = tag != nullptr && tag->value != nullptr ? parse_integer(tag->value).value_or(1) : 1;
  return value >= 1 && value <= 8 ? value : 1;
}

}  // namespace

const MagickPlugin* ringside_magick_plugin() {
  static constexpr MagickPlugin kPlugin{decode, orientation};
  const OneThread one_thread;
  InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, nullptr);
  SetMagickResourceLimit(DiskResource, 0);  // Or it would keep large images' pixels in files of its own.
  return &kPlugin;
}

}  // namespace ringside
