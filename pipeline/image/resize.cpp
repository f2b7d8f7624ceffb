#include "pipeline/image/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>

// Highway compiles this file once for each instruction set, and picks one at run time.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pipeline/image/resize.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringside::pipeline::HWY_NAMESPACE {
namespace {

constexpr int kHalf = 1 << (Taps::kBits - 1);

// Down the columns, sums have 16 bits, 7 of them after the point. Each product is cut short by half a unit on average,
// which the rounding makes up for. That is too coarse for a filter of very many taps, and has no sign.
constexpr int kShortBits = 7;
constexpr int kMaxShortTaps = 32;

int short_half(int taps) { return (1 << (kShortBits - 1)) + taps / 2; }

/// One output value, from inputs that lie `step` bytes apart.
std::uint8_t filter_one(const Taps& taps, int output, const std::uint8_t* line, std::size_t step, bool in_short) {
  const int dropped = in_short ? Taps::kBits - kShortBits : 0;
  int sum = in_short ? short_half(taps.width) : kHalf;
  for (int tap = 0; tap < taps.width; ++tap)
    sum += taps.weight(output, tap) * line[(taps.starts[output] + tap) * step] >> dropped;
  return static_cast<std::uint8_t>(std::clamp(sum >> (Taps::kBits - dropped), 0, 255));
}

#if HWY_TARGET == HWY_SCALAR

void filter_rows(const Picture& from, const Taps& taps, const Picture& to) {
  for (int y = 0; y < to.height; ++y) {
    for (int x = 0; x < to.width; ++x) {
      for (int c = 0; c < to.channels; ++c) to.at(x, y)[c] = filter_one(taps, x, from.row(y) + c, from.channels, false);
    }
  }
}

bool filter_columns(const Picture& /*from*/, const Taps& /*taps*/, int /*y*/, std::uint8_t* /*out*/) { return false; }

#else

namespace hn = hwy::HWY_NAMESPACE;

// A vector is one or two blocks of 16 bytes, and shuffles stay within a block.
using Bytes = hn::CappedTag<std::uint8_t, 32>;
using Words = hn::Repartition<std::int16_t, Bytes>;
using Sums = hn::Repartition<std::int32_t, Bytes>;
using Block = hn::Full128<std::uint8_t>;
using Shuffle = std::array<std::uint8_t, 16>;
constexpr int kVectorBytes = hn::MaxLanes(Bytes());
constexpr std::uint8_t kZero = 0x80;

/// Adds each pair of 16-bit values, times a pair of weights, to its sum.
HWY_INLINE hn::Vec<Sums> add_pairs(hn::Vec<Sums> sums, hn::Vec<Bytes> values, hn::Vec<Sums> weights) {
  auto odd = hn::Zero(Sums());
  sums = hn::ReorderWidenMulAccumulate(Sums(), hn::BitCast(Words(), values), hn::BitCast(Words(), weights), sums, odd);
  return hn::RearrangeToOddPlusEven(sums, odd);
}

HWY_INLINE hn::Vec<Sums> clamped(hn::Vec<Sums> sums) {
  return hn::Min(hn::Max(sums, hn::Zero(Sums())), hn::Set(Sums(), 255 << Taps::kBits));
}

/// Byte k of each lane comes from the kth argument, which must be in range.
HWY_INLINE hn::Vec<Bytes> to_bytes(hn::Vec<Sums> a, hn::Vec<Sums> b, hn::Vec<Sums> c, hn::Vec<Sums> d) {
  const auto low = hn::Or(hn::ShiftRight<Taps::kBits>(a), hn::ShiftLeft<8>(hn::ShiftRight<Taps::kBits>(b)));
  const auto high = hn::Or(hn::ShiftRight<Taps::kBits>(c), hn::ShiftLeft<8>(hn::ShiftRight<Taps::kBits>(d)));
  return hn::BitCast(Bytes(), hn::Or(low, hn::ShiftLeft<16>(high)));
}

/// Undoes `to_bytes`' interleaving, keeping the first `lanes` values of each argument.
hn::Vec<Bytes> gathering(int lanes) {
  alignas(16) Shuffle order{};
  for (int i = 0; i < 4 * lanes; ++i) order[i] = static_cast<std::uint8_t>(i % lanes * 4 + i / lanes);
  return hn::LoadDup128(Bytes(), order.data());
}

/// Widens two neighbouring pixels, from `pixel` on, into a pair for each channel.
hn::Vec<Bytes> pairing(int pixel, int channels) {
  alignas(16) Shuffle order{};
  order.fill(kZero);
  for (int i = 0; i < 2 * channels; ++i) order[2 * i] = static_cast<std::uint8_t>((pixel + i % 2) * channels + i / 2);
  return hn::LoadDup128(Bytes(), order.data());
}

// Each block works on a row of its own: the second on the one `apart` bytes further on.
#if HWY_MAX_BYTES >= 32
HWY_INLINE hn::Vec<Bytes> load_rows(const std::uint8_t* at, std::size_t apart) {
  return hn::Combine(Bytes(), hn::LoadU(Block(), at + apart), hn::LoadU(Block(), at));
}
HWY_INLINE void store_rows(hn::Vec<Bytes> values, std::uint8_t* at, std::size_t apart) {
  hn::StoreU(hn::LowerHalf(Block(), values), Block(), at);
  hn::StoreU(hn::UpperHalf(Block(), values), Block(), at + apart);
}
#else
HWY_INLINE hn::Vec<Bytes> load_rows(const std::uint8_t* at, std::size_t /*apart*/) { return hn::LoadU(Block(), at); }
HWY_INLINE void store_rows(hn::Vec<Bytes> values, std::uint8_t* at, std::size_t /*apart*/) {
  hn::StoreU(values, Block(), at);
}
#endif

/// `kPairs` and `kChannels` are 0 for any number. Rows of `to` have room for one more store.
template <int kPairs, int kChannels, bool kOvershoots = false>
void filter_rows_with(const Picture from, const Taps& taps, const Picture to) {
  const int pairs = kPairs != 0 ? kPairs : taps.pairs();
  const int channels = kChannels != 0 ? kChannels : from.channels;
  const auto first_pair = pairing(0, channels);
  const auto second_pair = pairing(2, channels);
  const auto gather = gathering(channels);
  const int* starts = taps.starts.data();
  const auto* all_weights = reinterpret_cast<const std::int32_t*>(taps.weights.data());
  for (int y = 0; y < from.height; y += kVectorBytes / 16) {
    const std::size_t next = y + 1 < from.height ? 1 : 0;
    const std::uint8_t* in = from.row(y);
    const auto pixel = [&](int x) HWY_ATTR {
      const std::uint8_t* at = in + starts[x] * static_cast<std::size_t>(channels);
      const std::int32_t* weights = all_weights + static_cast<std::size_t>(x) * pairs;
      auto sums = hn::Set(Sums(), kHalf);
      for (int pair = 0; pair < pairs; pair += 2, at += 4 * channels) {
        const auto four = load_rows(at, next * from.stride);
        sums = add_pairs(sums, hn::TableLookupBytesOr0(four, first_pair), hn::Set(Sums(), weights[pair]));
        if (pair + 1 == pairs) break;
        sums = add_pairs(sums, hn::TableLookupBytesOr0(four, second_pair), hn::Set(Sums(), weights[pair + 1]));
      }
      return kOvershoots ? clamped(sums) : sums;
    };
    std::uint8_t* out = to.row(y);
    for (int x = 0; x < to.width; x += 4, out += 4 * channels) {
      const auto four = to_bytes(pixel(x), pixel(x + 1), pixel(x + 2), pixel(x + 3));
      store_rows(hn::TableLookupBytes(four, gather), out, next * to.stride);
    }
  }
}

void filter_rows(const Picture& from, const Taps& taps, const Picture& to) {
  if (taps.overshoots && from.channels == 3) return filter_rows_with<0, 3, true>(from, taps, to);
  if (taps.overshoots) return filter_rows_with<0, 0, true>(from, taps, to);
  if (from.channels == 3 && taps.pairs() == 1) return filter_rows_with<1, 3>(from, taps, to);
  if (from.channels == 3 && taps.pairs() == 2) return filter_rows_with<2, 3>(from, taps, to);
  if (from.channels == 3 && taps.pairs() == 3) return filter_rows_with<3, 3>(from, taps, to);
  filter_rows_with<0, 0>(from, taps, to);
}

/// `kWidth` is 0 for any number of taps.
template <int kWidth>
void filter_columns_with(const Picture from, const Taps& taps, int y, std::uint8_t* out) {
  const hn::Repartition<std::uint16_t, Bytes> shorts;
  const int width = kWidth != 0 ? kWidth : taps.width;
  const std::uint8_t* top = from.row(taps.starts[y]);
  std::array<std::uint16_t, kWidth != 0 ? kWidth : kMaxShortTaps> weights{};
  for (int tap = 0; tap < width; ++tap) weights[tap] = static_cast<std::uint16_t>(2 * taps.weight(y, tap));
  const auto high_bytes = hn::Set(shorts, 0xff00);
  const auto half = hn::Set(shorts, static_cast<std::uint16_t>(short_half(width)));
  const auto make = [&](std::size_t x) HWY_ATTR {
    auto even = half;
    auto odd = half;
    for (int tap = 0; tap < width; ++tap) {
      const auto values = hn::BitCast(shorts, hn::LoadU(Bytes(), top + tap * from.stride + x));
      const auto weight = hn::Set(shorts, weights[tap]);
      even = hn::Add(even, hn::MulHigh(hn::ShiftLeft<8>(values), weight));
      odd = hn::Add(odd, hn::MulHigh(hn::And(values, high_bytes), weight));
    }
    const auto both = hn::Or(hn::ShiftRight<kShortBits>(even), hn::And(hn::Add(odd, odd), high_bytes));
    hn::StoreU(hn::BitCast(Bytes(), both), Bytes(), out + x);
  };
  const std::size_t last = from.row_bytes() - kVectorBytes;
  for (std::size_t x = 0; x < last; x += kVectorBytes) make(x);
  make(last);  // It may overlap the one before.
}

/// For weights of either sign. Sums have 32 bits, and take two rows at a time.
void filter_columns_wide(const Picture from, const Taps& taps, int y, std::uint8_t* out) {
  const auto* weights =
      reinterpret_cast<const std::int32_t*>(&taps.weights[static_cast<std::size_t>(y) * taps.pairs()]);
  const auto low_byte = hn::Set(Sums(), 0xff);
  const auto make = [&](std::size_t x) HWY_ATTR {
    const auto row = [&](int tap) HWY_ATTR {
      return hn::BitCast(Sums(), hn::LoadU(Bytes(), from.row(taps.starts[y] + std::min(tap, taps.width - 1)) + x));
    };
    auto first = hn::Set(Sums(), kHalf);
    auto second = first;
    auto third = first;
    auto fourth = first;
    for (int pair = 0; pair < taps.pairs(); ++pair) {
      const auto above = row(2 * pair);
      const auto below = row(2 * pair + 1);
      const auto add = [&](hn::Vec<Sums> sums, int bits) HWY_ATTR {
        const auto values = hn::Or(hn::And(hn::ShiftRightSame(above, bits), low_byte),
                                   hn::ShiftLeft<16>(hn::And(hn::ShiftRightSame(below, bits), low_byte)));
        return add_pairs(sums, hn::BitCast(Bytes(), values), hn::Set(Sums(), weights[pair]));
      };
      first = add(first, 0);
      second = add(second, 8);
      third = add(third, 16);
      fourth = add(fourth, 24);
    }
    hn::StoreU(to_bytes(clamped(first), clamped(second), clamped(third), clamped(fourth)), Bytes(), out + x);
  };
  const std::size_t last = from.row_bytes() - kVectorBytes;
  for (std::size_t x = 0; x < last; x += kVectorBytes) make(x);
  make(last);
}

/// Makes one output row, unless it is shorter than a vector.
bool filter_columns(const Picture& from, const Taps& taps, int y, std::uint8_t* out) {
  if (from.row_bytes() < kVectorBytes) return false;
  auto* filter = filter_columns_with<0>;
  if (taps.width == 2) filter = filter_columns_with<2>;
  if (taps.width == 3) filter = filter_columns_with<3>;
  if (taps.width == 4) filter = filter_columns_with<4>;
  if (taps.overshoots) filter = filter_columns_wide;
  filter(from, taps, y, out);
  return true;
}

#endif

void resize_here(const Picture& from, const Taps& across, const Taps& down, const Picture& to, Canvas& scratch) {
  constexpr int kSparePixels = 16;
  const Picture narrow =
      scratch.make({to.width + kSparePixels, from.height}, from.channels).part({0, 0, to.width, from.height});
  const bool in_short = down.width <= kMaxShortTaps && !down.overshoots;
  for (int y = 0, ready = 0; y < to.height; ++y) {
    // A few rows at a time, which are then still in the first cache.
    if (const int wanted = down.starts[y] + down.width; wanted > ready) {
      const int rows = std::min((wanted - ready + 7) / 8 * 8, from.height - ready);
      filter_rows(from.part({0, ready, from.width, rows}), across, narrow.part({0, ready, to.width, rows}));
      ready += rows;
    }
    if ((in_short || down.overshoots) && filter_columns(narrow, down, y, to.row(y))) continue;
    for (std::size_t x = 0; x < to.row_bytes(); ++x)
      to.row(y)[x] = filter_one(down, y, narrow.data + x, narrow.stride, in_short);
  }
}

}  // namespace
}  // namespace ringside::pipeline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringside::pipeline {

HWY_EXPORT(resize_here);

namespace {

/// Keys's cubic with a = -0.5, for a distance from 0 to 2.
double cubic(double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2; }

}  // namespace

void Taps::prepare(int from, int to, int first, int count, bool mirrored, Filter filter) {
  overshoots = filter == Filter::kBicubic;
  const double scale = static_cast<double>(from) / to;
  const double reach = std::max(scale, 1.0) * (overshoots ? 2 : 1);
  // The inputs whose centres are nearer than `reach` to the output's.
  const auto centre = [&](int output) { return (first + output + 0.5) * scale - 0.5; };
  const auto lowest = [&](int output) { return std::max(0, static_cast<int>(centre(output) - reach + 1)); };
  const auto beyond = [&](int output) { return std::min(from, static_cast<int>(centre(output) + reach + (1 - 1e-9))); };
  begin = lowest(0);
  end = beyond(count - 1);
  width = 1;
  for (int output = 0; output < count; ++output) width = std::max(width, beyond(output) - lowest(output));

  const std::size_t padded = (count + 3) / 4 * 4;  // Outputs are made four at a time.
  starts.assign(padded, 0);
  weights.assign(padded * pairs(), 0);
  for (int output = 0; output < count; ++output) {
    const std::size_t place = mirrored ? count - 1 - output : output;
    const int low = lowest(output);
    const int high = beyond(output);
    const int start = std::min(low, end - width);
    starts[place] = start - begin;
    const auto weight = [&, middle = centre(output)](int input) {
      const double distance = std::abs(input - middle);
      return overshoots ? cubic(2 * distance / reach) : reach - distance;
    };
    double total = 0;
    for (int input = low; input < high; ++input) total += weight(input);
    // Rounding the running sum keeps the total exact, however many weights there are.
    const double unit = (1 << kBits) / total;
    int given = overshoots ? 1 << kBits : 0;  // The sum must stay above 0, for the cast to round it down.
    double running = given + 0.5;
    for (int input = low; input < high; ++input) {
      running += weight(input) * unit;
      const int share = static_cast<int>(running) - given;
      given += share;
      weights[place * pairs() + (input - start) / 2] |= (share & 0xffffU) << ((input - start) % 2 * 16);
    }
  }
}

void resize(const Picture& from, const Taps& across, const Taps& down, const Picture& to, Canvas& scratch) {
  HWY_DYNAMIC_DISPATCH(resize_here)(from, across, down, to, scratch);
}

}  // namespace ringside::pipeline
#endif
