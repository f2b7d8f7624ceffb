// jpeglib.h needs FILE.
#include <fmt/core.h>
#include <jerror.h>
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <csetjmp>

#include <ringside/error.hpp>

#include "pipeline/image/codecs.hpp"
#include "pipeline/image/huffman_module.hpp"

namespace ringside::pipeline {
namespace {

/// libjpeg gives four channels as Adobe stores them, inverted.
Picture cmyk_to_rgb(const Picture& picture) {
  for (int y = 0; y < picture.height; ++y) {
    const std::uint8_t* in = picture.row(y);
    std::uint8_t* out = picture.row(y);
    for (int x = 0; x < picture.width; ++x, in += 4, out += 3) {
      const int black = in[3];
      for (int channel = 0; channel < 3; ++channel)
        out[channel] = static_cast<std::uint8_t>((in[channel] * black + 127) / 255);
    }
  }
  return {picture.data, picture.width, picture.height, 3, picture.stride};
}

}  // namespace

struct JpegDecoder::State {
  static constexpr int kMaxScans = 500;

  /// libjpeg reports an error by a jump, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guard(Calls calls) {
    if (setjmp(escape) == 0) return calls();
    if (errors.msg_code == JWRN_JPEG_EOF) throw InputError("it is a truncated JPEG file");
    if (info.input_scan_number > kMaxScans)
      throw InputError(fmt::format("it has over {} scans, which is the limit", kMaxScans));
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    throw InputError(fmt::format("it cannot be decoded as JPEG: {}", message.data()));
  }

  [[noreturn]] static void on_error(j_common_ptr common) {
    std::longjmp(static_cast<State*>(common->client_data)->escape, 1);
  }

  /// libjpeg only warns when it makes pixels up. Its other warnings are about oddities that ordinary files have.
  static void on_message(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_BOGUS_PROGRESSION) {
      on_error(common);
    }
  }

  /// Each scan costs a sweep over the image, however few bytes it has.
  static void on_progress(j_common_ptr common) {
    if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMaxScans)
      ERREXIT(common, JERR_BAD_PROG_SCRIPT);
  }

  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    static_cast<State*>(info->client_data)->huffman.decode_mcu(*info, blocks);
    return TRUE;
  }

  HuffmanModule huffman;
  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf escape{};
  bool ends_properly = false;
};

JpegDecoder::JpegDecoder() : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.info.err = jpeg_std_error(&state.errors);
  state.info.client_data = &state;
  state.errors.error_exit = State::on_error;
  state.errors.emit_message = State::on_message;
  state.guard([&] { jpeg_create_decompress(&state.info); });
  state.progress.progress_monitor = State::on_progress;
}

JpegDecoder::~JpegDecoder() { jpeg_destroy_decompress(&state_->info); }

Size JpegDecoder::open(std::string_view file) {
  jpeg_decompress_struct& info = state_->info;
  state_->guard([&] {
    // libjpeg keeps tables from one image to the next, and a file that lacks its own must not borrow them.
    jpeg_destroy_decompress(&info);
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&info, TRUE);
    if (jpeg_has_multiple_scans(&info) != FALSE) info.progress = &state_->progress;
  });
  state_->ends_properly = file.ends_with("\xff\xd9");
  const Size size = checked_size(info.image_width, info.image_height);
  // Huffman coding spends a bit or more on each block of 8 by 8.
  if (info.arith_code == FALSE && static_cast<std::size_t>(size.width) * size.height / (8 * 64) > file.size()) {
    throw InputError(
        fmt::format("it is truncated: {} bytes cannot hold {} x {} pixels", file.size(), size.width, size.height));
  }
  return size;
}

Picture JpegDecoder::decode(Rect part, int divisor, bool fast, Canvas& canvas) {
  jpeg_decompress_struct& info = state_->info;
  const bool cmyk = info.num_components == 4;
  info.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
  info.scale_denom = divisor;
  if (fast) {
    info.dct_method = JDCT_IFAST;
    info.do_fancy_upsampling = FALSE;
  }
  JDIMENSION left = 0;
  JDIMENSION width = 0;
  state_->guard([&] {
    jpeg_start_decompress(&info);
    // Colour is interpolated from the neighbours, which libjpeg cannot see beyond the edge of a crop.
    int margin = info.max_h_samp_factor > 1 ? 2 * info.max_h_samp_factor : 0;
    // A progressive file may lack its last scans. Each block is then smoothed with the two on either side of it.
    if (info.progressive_mode != FALSE) margin += 2 * DCTSIZE * info.max_h_samp_factor;
    left = std::max(0, part.left - margin);
    width = std::min<JDIMENSION>(info.output_width, part.right() + margin) - left;
    jpeg_crop_scanline(&info, &left, &width);
    // libjpeg is left to judge a file that may have been cut short.
    if (state_->ends_properly) state_->huffman.install(info, left, State::decode_mcu);
    if (part.top > 0) jpeg_skip_scanlines(&info, part.top);
  });
  // A file that may have been cut short is read to its end, so that the fault shows wherever the crop falls.
  const JDIMENSION end = state_->ends_properly ? part.bottom() : info.output_height;
  Picture rows = canvas.make({static_cast<int>(width), part.height + 1}, cmyk ? 4 : 3);
  state_->guard([&] {
    std::array<JSAMPROW, 16> targets{};
    while (info.output_scanline < end) {
      const int first = static_cast<int>(info.output_scanline) - part.top;
      const auto count = std::min<JDIMENSION>(targets.size(), end - info.output_scanline);
      for (JDIMENSION i = 0; i < count; ++i) targets[i] = rows.row(std::min<int>(first + i, part.height));
      jpeg_read_scanlines(&info, targets.data(), count);
    }
  });
  rows = rows.part({part.left - static_cast<int>(left), 0, part.width, part.height});
  return cmyk ? cmyk_to_rgb(rows) : rows;
}

}  // namespace ringside::pipeline
