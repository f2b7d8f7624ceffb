#pragma once

// Plain libjpeg, to write JPEGs of every kind and to say what they hold.

// jpeglib.h needs FILE.
#include <cstdio>
// Only after cstdio.
#include <jerror.h>
#include <jpeglib.h>

#include <optional>

#include "pipeline/image/picture.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {

struct JpegRecipe {
  pipeline::Size size;
  bool is_grey = false;
  /// Samples of brightness for each one of colour.
  int across = 1;
  int down = 1;
  int quality = 90;
  /// From 1, for a smooth image, to 256.
  int noise = 1;
  bool has_own_codes = false;
  int restart_interval = 0;
  bool is_progressive = false;
};

inline std::string make_jpeg(const JpegRecipe& recipe, Dice& dice) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): libjpeg's type
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = recipe.size.width;
  info.image_height = recipe.size.height;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  if (recipe.is_grey) jpeg_set_colorspace(&info, JCS_GRAYSCALE);
  jpeg_set_quality(&info, recipe.quality, TRUE);
  info.comp_info[0].h_samp_factor = recipe.across;
  info.comp_info[0].v_samp_factor = recipe.down;
  info.optimize_coding = recipe.has_own_codes ? TRUE : FALSE;
  info.restart_interval = recipe.restart_interval;
  if (recipe.is_progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  std::vector<JSAMPLE> row(3 * std::size_t{info.image_width});
  while (info.next_scanline < info.image_height) {
    for (std::size_t at = 0; at < row.size(); ++at)
      row[at] = static_cast<JSAMPLE>(at + at % 3 * info.next_scanline + dice.between(0, recipe.noise - 1));
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);  // NOLINT(cppcoreguidelines-no-malloc): libjpeg allocated it
  return file;
}

/// Empty if libjpeg warns that it has made pixels up. It is given a byte at a time, so that it checks every code.
inline std::optional<pipeline::Picture> decode_with_libjpeg(const std::string& file, int divisor, bool fast,
                                                            pipeline::Canvas& canvas) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.emit_message = [](j_common_ptr common, int level) {
    if (level < 0 && common->err->msg_code != JWRN_EXTRANEOUS_DATA) ++common->err->num_warnings;
  };
  jpeg_create_decompress(&info);
  jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&info, TRUE);
  info.src->bytes_in_buffer = 0;
  const JOCTET* next = info.src->next_input_byte;
  info.client_data = &next;
  info.src->fill_input_buffer = [](j_decompress_ptr decoder) -> boolean {
    decoder->src->next_input_byte = (*static_cast<const JOCTET**>(decoder->client_data))++;
    decoder->src->bytes_in_buffer = 1;
    return TRUE;
  };
  info.out_color_space = JCS_RGB;
  info.scale_denom = divisor;
  info.dct_method = fast ? JDCT_IFAST : JDCT_ISLOW;
  info.do_fancy_upsampling = fast ? FALSE : TRUE;
  jpeg_start_decompress(&info);
  const pipeline::Picture picture = canvas.make(pipeline::checked_size(info.output_width, info.output_height), 3);
  while (info.output_scanline < info.output_height) {
    JSAMPROW row = picture.row(static_cast<int>(info.output_scanline));
    jpeg_read_scanlines(&info, &row, 1);
  }
  jpeg_destroy_decompress(&info);
  return errors.num_warnings == 0 ? std::optional(picture) : std::nullopt;
}

}  // namespace ringside::test
