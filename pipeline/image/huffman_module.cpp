#include "pipeline/image/huffman_module.hpp"

#include <jerror.h>

namespace ringside::pipeline {
namespace {

/// How libjpeg's `jpeg_entropy_decoder` has begun since version 6b. Not every package of it has jpegint.h.
struct EntropyMethods {
  void (*start_pass)(j_decompress_ptr);
  HuffmanModule::DecodeMcu decode_mcu;
};

}  // namespace

void HuffmanModule::install(jpeg_decompress_struct& info, JDIMENSION left, DecodeMcu entry) {
  if (info.arith_code != FALSE || jpeg_has_multiple_scans(&info) != FALSE) return;
  // Starting has checked the tables that the scan uses, and no others.
  const auto built = [](HuffmanTable& table, const JHUFF_TBL* stored, bool is_dc) {
    table.build(std::span(stored->bits).last<16>(), stored->huffval, is_dc);
    return &table;
  };
  std::array<HuffmanScan::Block, D_MAX_BLOCKS_IN_MCU> blocks{};
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const int component = info.MCU_membership[block];
    const int dc = info.cur_comp_info[component]->dc_tbl_no;
    const int ac = info.cur_comp_info[component]->ac_tbl_no;
    blocks[block] = block > 0 && blocks[block - 1].component == component
                        ? blocks[block - 1]
                        : HuffmanScan::Block{built(dc_tables_[dc], info.dc_huff_tbl_ptrs[dc], true),
                                             built(ac_tables_[ac], info.ac_huff_tbl_ptrs[ac], false), component};
  }
  scan_.start({reinterpret_cast<const char*>(info.src->next_input_byte), info.src->bytes_in_buffer},
              std::span(blocks).first(info.blocks_in_MCU), info.restart_interval);
  const JDIMENSION blocks_across = info.num_components == 1 ? 1 : info.max_h_samp_factor;
  const JDIMENSION mcu_width = blocks_across * DCTSIZE * info.scale_num / info.scale_denom;
  column_ = 0;
  first_column_ = left / mcu_width;
  last_column_ = (left + info.output_width - 1) / mcu_width;
  reinterpret_cast<EntropyMethods*>(info.entropy)->decode_mcu = entry;
}

void HuffmanModule::decode_mcu(jpeg_decompress_struct& info, JBLOCKROW* blocks) {
  using enum HuffmanScan::Damage;
  const bool is_wanted = column_ >= first_column_ && column_ <= last_column_;
  if (++column_ == info.MCUs_per_row) column_ = 0;
  const HuffmanScan::Damage damage = scan_.read_mcu(is_wanted ? blocks : nullptr);
  if (damage != kNone) ERREXIT(&info, damage == kBadCode ? JWRN_HUFF_BAD_CODE : JWRN_HIT_MARKER);
}

}  // namespace ringside::pipeline
