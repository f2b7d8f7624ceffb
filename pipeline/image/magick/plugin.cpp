#include "pipeline/image/magick/plugin.hpp"

#include <fmt/format.h>
#include <magick/api.h>

#include <array>
#include <cmath>
#include <cstring>
#include <memory>

#include "platform/base/bytes.hpp"

// OpenMP's own header is not there for every compiler.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace ringside::pipeline {
namespace {

/// GraphicsMagick's names, in the order of `ImageFormat`. Naming the format keeps all its other readers out.
constexpr std::array kCoders{"", "", "", "", "BMP", "PNM", "GIF", "TIFF"};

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

  Frame first_frame() {
    // The header alone first, so that nothing is set aside for an absurd size.
    if (const Frame header{PingBlob(request_.get(), file_.data(), file_.size(), &fault_), DestroyImageList}) {
      checked_size(header->columns, header->rows);
      if (header->depth > 16 && std::string_view(coder_) == "TIFF")
        throw InputError(
            "it has over 16 bits a channel, so its range is unknown: save it with 8 or 16 bits, or as .npy");
    }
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
    throw InputError(fmt::format("it is a truncated or damaged {} file: {}", coder_, base::excerpt(reason, 100)));
  }

  OneThread one_thread_;
  std::string_view file_;
  const char* coder_;
  std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> request_{CloneImageInfo(nullptr), DestroyImageInfo};
  ExceptionInfo fault_{};
};

/// GraphicsMagick refuses a BMP whose rows start from the top if it has colour masks, though macOS writes those. It
/// gets such a file as one from the bottom, whose picture is then upside down.
std::optional<std::string> bmp_from_the_bottom(std::string_view file) {
  constexpr std::size_t kHeightAt = 22;
  if (base::field<std::uint32_t>(file, 14) < 40 || base::field<std::int32_t>(file, kHeightAt) >= 0) return std::nullopt;
  std::string turned(file);
  const std::uint32_t height = -base::load<std::uint32_t>(&file[kHeightAt]);
  std::memcpy(&turned[kHeightAt], &height, sizeof height);
  return turned;
}

/// GraphicsMagick takes the 5 bits of a channel in a 16-bit BMP for 32nds, not 31sts, which makes white grey.
void stretch_16_bit_bmp(std::string_view file, const Picture& picture) {
  constexpr std::size_t kMasksAt = 54;
  if (base::field<std::uint32_t>(file, 14) < 40 || base::field<std::uint16_t>(file, 28) != 16) return;
  const bool has_masks = base::field<std::uint32_t>(file, 30) != 0;
  for (std::size_t channel = 0; channel < 3; ++channel) {
    const int bits =
        has_masks ? std::clamp(std::popcount(base::field<std::uint32_t>(file, kMasksAt + 4 * channel)), 1, 8) : 5;
    const long largest = (1 << bits) - 1;
    for (std::size_t at = channel; at < picture.stride * picture.height; at += 3) {
      const long stored = std::min(std::lround(std::ldexp(picture.data[at], bits - 8)), largest);
      picture.data[at] = static_cast<std::uint8_t>(stored * 255 / largest);
    }
  }
}

Picture decode_first_frame(std::string_view file, ImageFormat format, Canvas& canvas) {
  const std::optional<std::string> turned = format == ImageFormat::kBmp ? bmp_from_the_bottom(file) : std::nullopt;
  // GraphicsMagick takes a last number for a part of one, unless a space follows it.
  const bool is_plain = format == ImageFormat::kNetpbm && file[1] <= '3';
  const std::optional<std::string> mended = is_plain ? std::string(file) + '\n' : turned;
  MagickReader reader(mended ? *mended : file, format);
  const MagickReader::Frame frame = reader.first_frame();
  const Size size = checked_size(frame->columns, frame->rows);
  // In TIFF the tag says how the rows are stored, so Pillow always follows it.
  const int stored_as = format == ImageFormat::kTiff ? frame->orientation : TopLeftOrientation;
  if (turned || stored_as > TopLeftOrientation) {
    Canvas spare;
    const Picture stored = spare.make(size, 3);
    reader.copy_pixels(*frame, stored);
    return upright(stored, turned ? BottomLeftOrientation : stored_as, canvas);
  }
  // A GIF's frame may cover only a part of its screen, and the rest then has the first colour.
  Rect part = all_of(size);
  Size screen = size;
  if (format == ImageFormat::kGif) {
    part = {static_cast<int>(frame->page.x), static_cast<int>(frame->page.y), size.width, size.height};
    screen = checked_size(std::max<std::int64_t>(frame->page.width, part.right()),
                          std::max<std::int64_t>(frame->page.height, part.bottom()));
  }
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

bool start() {
  const OneThread one_thread;
  InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, nullptr);
  SetMagickResourceLimit(DiskResource, 0);  // Otherwise it would keep large images' pixels in files of its own.
  return true;
}

Picture decode_with_magick(std::string_view file, ImageFormat format, Canvas& canvas) {
  [[maybe_unused]] static const bool kStarted = start();
  Picture picture = decode_first_frame(file, format, canvas);
  if (format == ImageFormat::kBmp) stretch_16_bit_bmp(file, picture);
  return picture;
}

}  // namespace

extern "C" const auto ringside_plugin = kMagickPlugin.entry(decode_with_magick);

}  // namespace ringside::pipeline
