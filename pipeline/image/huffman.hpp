#pragma once

// Reads the coefficients of a sequential JPEG (ITU-T T.81, annex F.2.2). Every block above or beside a crop has to be
// read to find the next one, so this is where most of an image's time goes. It takes one look-up and no branch for a
// coefficient, and only measures the blocks that are not wanted.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ringside::pipeline {

/// The 64 coefficients of 8 by 8 samples, by rows.
using Coefficients = std::int16_t[64];  // NOLINT(modernize-avoid-c-arrays): libjpeg's type

class HuffmanTable {
 public:
  struct Symbol {
    /// Of the code and the value that follows it.
    std::uint8_t bits;
    /// How many coefficients it stands for.
    std::uint8_t advance;
    std::uint16_t value_mask;
  };

  /// `counts` has the number of codes of each length from 1 to 16. They must make a valid code, as libjpeg checks.
  void build(std::span<const std::uint8_t, 16> counts, const std::uint8_t* symbols, bool is_dc);

  static constexpr unsigned kShortBits = 10;
  /// For the next `kShortBits` bits. It has no bits if the code is longer.
  [[nodiscard]] const Symbol& short_code(std::uint64_t prefix) const { return short_[prefix]; }
  /// For the next 16 bits. It has no bits if they start no code.
  [[nodiscard]] Symbol long_code(std::uint32_t prefix) const;

 private:
  std::array<Symbol, 1U << kShortBits> short_{};
  std::array<Symbol, 256> in_order_{};
  /// By length: the first code that is too long, and what to add to a code for its place in the order.
  std::array<std::int32_t, 17> end_{};
  std::array<std::int32_t, 17> offset_{};
};

/// Reads a scan's minimum coded units (MCUs), one after another.
class HuffmanScan {
 public:
  /// How one of an MCU's blocks is coded.
  struct Block {
    const HuffmanTable* dc;
    const HuffmanTable* ac;
    /// From 0 to 3.
    int component;
  };

  enum class Damage { kNone, kEndsEarly, kBadCode };

  /// `bytes` run from the scan's header to the end of the file. They and the tables must last while it is read.
  void start(std::string_view bytes, std::span<const Block> blocks, unsigned restart_interval);
  /// Fills in blocks of zeros, or passes over the MCU if `to` is null. After damage, it must not be called again.
  [[nodiscard]] Damage read_mcu(Coefficients* const* to);

 private:
  void load_segment();

  std::vector<Block> blocks_;
  /// From the code of the marker that ends the present segment.
  std::string_view rest_;
  unsigned restart_interval_ = 0;
  unsigned mcus_left_ = 0;
  unsigned restarts_ = 0;
  /// The bytes between two markers, without their stuffing, and then slack.
  std::vector<char> segment_;
  std::size_t segment_bits_ = 0;
  std::size_t bits_read_ = 0;
  std::array<std::uint16_t, 4> last_dc_{};
};

}  // namespace ringside::pipeline
