#include "pipeline/image/huffman.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

using Symbol = HuffmanTable::Symbol;

constexpr unsigned kBlockSize = 64;

/// Each coefficient's place in a block, in the order of the file. A run past the end lands on the last, as in libjpeg.
constexpr auto kZigzag = [] {
  std::array<std::uint8_t, 2 * kBlockSize> places{};
  places.fill(kBlockSize - 1);
  for (int diagonal = 0, next = 0; diagonal < 15; ++diagonal) {
    for (int step = std::max(0, diagonal - 7); step <= std::min(diagonal, 7); ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      places[next++] = static_cast<std::uint8_t>(8 * row + diagonal - row);
    }
  }
  return places;
}();

/// The upper half of an AC symbol counts zeros, and the lower half the bits of the value after them. With no value, it
/// is 16 zeros or the end of the block.
Symbol symbol_of(unsigned stored, unsigned code_bits, bool is_dc) {
  const unsigned zeros = stored >> 4U;
  const unsigned value_bits = stored & 15U;
  const bool ends_block = !is_dc && value_bits == 0 && zeros != 15;
  return {static_cast<std::uint8_t>(code_bits + value_bits),
          static_cast<std::uint8_t>(ends_block ? kBlockSize : zeros + 1),
          static_cast<std::uint16_t>((1U << value_bits) - 1)};
}

/// A value that starts with a 0 bit is negative.
int signed_value(std::uint64_t bits, Symbol symbol) {
  const int mask = symbol.value_mask;
  const int value = static_cast<int>(bits >> (64U - symbol.bits)) & mask;
  const int ones_if_negative =
      (2 * value - mask) >> 31;  // The compiler would make `?:` a branch, and signs are random.
  return value - (mask & ones_if_negative);
}

/// It reads up to 16 bytes ahead.
class BitReader {
 public:
  BitReader(const char* bytes, std::size_t first_bit) : start_(bytes), next_(bytes + first_bit / 8) {
    refill();
    drop(first_bit % 8);
  }

  /// Leaves the symbol's bits at the top of `bits()`. A bad code is given as the end of a block.
  Symbol peek(const HuffmanTable& table) {
    // Enough bits are always left for this, so the look-up does not wait for the refill.
    Symbol symbol = table.short_code(bits_ >> (64 - HuffmanTable::kShortBits));
    refill();
    if (symbol.bits != 0) [[likely]]
      return symbol;
    symbol = table.long_code(bits_ >> 48U);
    if (symbol.bits != 0) return symbol;
    met_bad_code_ = true;
    return symbol_of(0, 16, false);
  }

  void drop(unsigned count) {
    bits_ <<= count;
    count_ -= count;
  }

  [[nodiscard]] std::uint64_t bits() const { return bits_; }
  [[nodiscard]] std::size_t position() const { return 8 * (next_ - start_) - count_; }
  [[nodiscard]] bool met_bad_code() const { return met_bad_code_; }

 private:
  /// To 56 bits or more. A symbol takes 31 at most.
  void refill() {
    bits_ |= be64toh(base::load<std::uint64_t>(next_)) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56U;
  }

  const char* start_;
  const char* next_;
  std::uint64_t bits_ = 0;
  unsigned count_ = 0;
  bool met_bad_code_ = false;
};

}  // namespace

void HuffmanTable::build(std::span<const std::uint8_t, 16> counts, const std::uint8_t* symbols, bool is_dc) {
  Symbol* filled = short_.data();
  for (int length = 1, code = 0, place = 0; length <= 16; ++length, code *= 2) {
    offset_[length] = place - code;
    for (const int end = place + counts[length - 1]; place < end; ++place, ++code) {
      in_order_[place] = symbol_of(symbols[place], length, is_dc);
      if (length <= static_cast<int>(kShortBits))
        filled = std::fill_n(filled, short_.size() >> length, in_order_[place]);
    }
    end_[length] = code;
  }
  std::fill(filled, short_.data() + short_.size(), Symbol{});
}

Symbol HuffmanTable::long_code(std::uint32_t prefix) const {
  for (unsigned length = kShortBits + 1; length <= 16; ++length) {
    const auto code = static_cast<std::int32_t>(prefix >> (16 - length));
    if (code < end_[length]) return in_order_[code + offset_[length]];
  }
  return {};
}

void HuffmanScan::start(std::string_view bytes, std::span<const Block> blocks, unsigned restart_interval) {
  blocks_.assign(blocks.begin(), blocks.end());
  rest_ = bytes;
  restart_interval_ = restart_interval;
  restarts_ = 0;
  // The end is looked for only after each MCU, whose coefficients take under 4 bytes each.
  const std::size_t slack = blocks.size() * kBlockSize * 4 + 16;
  segment_.resize(std::max(segment_.size(), bytes.size() + slack));
  load_segment();
}

/// FF and then 00 is the byte FF, and FF and then another code is a marker. Either may have more FFs before it.
void HuffmanScan::load_segment() {
  char* end = segment_.data();
  while (true) {
    const std::size_t plain = std::min(rest_.find('\xff'), rest_.size());
    end = std::copy_n(rest_.data(), plain, end);
    rest_.remove_prefix(std::min(rest_.find_first_not_of('\xff', plain), rest_.size()));
    if (!rest_.starts_with('\0')) break;
    *end++ = '\xff';
    rest_.remove_prefix(1);
  }
  segment_bits_ = 8 * (end - segment_.data());
  bits_read_ = 0;
  mcus_left_ = restart_interval_;
  last_dc_ = {};
}

HuffmanScan::Damage HuffmanScan::read_mcu(Coefficients* const* to) {
  if (restart_interval_ != 0 && mcus_left_ == 0) {
    if (!rest_.starts_with(static_cast<char>(0xD0 + restarts_++ % 8))) return Damage::kEndsEarly;
    rest_.remove_prefix(1);
    load_segment();
  }
  --mcus_left_;
  BitReader reader(segment_.data(), bits_read_);
  for (const Block& block : blocks_) {
    const Symbol first = reader.peek(*block.dc);
    const std::uint16_t dc = last_dc_[block.component] += signed_value(reader.bits(), first);
    reader.drop(first.bits);
    const HuffmanTable& table = *block.ac;
    if (to == nullptr) {
      for (unsigned last = 0; last < kBlockSize - 1;) {
        const Symbol symbol = reader.peek(table);
        last += symbol.advance;
        reader.drop(symbol.bits);
      }
      continue;
    }
    Coefficients& coefficients = **to++;
    coefficients[0] = static_cast<std::int16_t>(dc);
    for (unsigned last = 0; last < kBlockSize - 1;) {
      const Symbol symbol = reader.peek(table);
      last += symbol.advance;
      coefficients[kZigzag[last]] = static_cast<std::int16_t>(signed_value(reader.bits(), symbol));
      reader.drop(symbol.bits);
    }
  }
  bits_read_ = reader.position();
  if (bits_read_ > segment_bits_) return Damage::kEndsEarly;
  return reader.met_bad_code() ? Damage::kBadCode : Damage::kNone;
}

}  // namespace ringside::pipeline
