#pragma once

// jpeglib.h needs FILE.
#include <cstdio>
// Only after cstdio.
#include <jpeglib.h>

#include "pipeline/image/huffman.hpp"

namespace ringside::pipeline {

/// Has a `HuffmanScan` do the work of libjpeg's entropy decoder, which is one of that library's exchangeable modules.
class HuffmanModule {
 public:
  using DecodeMcu = boolean (*)(j_decompress_ptr, JBLOCKROW*);

  /// For a decoder that has been started, and cropped to the columns from `left` on, and has read nothing yet. libjpeg
  /// will call `entry`, which must call `decode_mcu`. Files with several scans or arithmetic codes are left to libjpeg.
  void install(jpeg_decompress_struct& info, JDIMENSION left, DecodeMcu entry);
  /// Reports damage as libjpeg's own error.
  void decode_mcu(jpeg_decompress_struct& info, JBLOCKROW* blocks);

 private:
  std::array<HuffmanTable, NUM_HUFF_TBLS> dc_tables_;
  std::array<HuffmanTable, NUM_HUFF_TBLS> ac_tables_;
  HuffmanScan scan_;
  /// In MCUs: the next to be read, and the crop's first and last.
  JDIMENSION column_ = 0;
  JDIMENSION first_column_ = 0;
  JDIMENSION last_column_ = 0;
};

}  // namespace ringside::pipeline
