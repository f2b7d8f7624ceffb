#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>

#include "platform/base/random.hpp"

namespace ringside::pipeline {

/// A Feistel network permutes the numbers below a power of two. Following it until it lands below `count` permutes
/// the numbers below that, with no table to build or to store.
class Permutation {
 public:
  static constexpr std::size_t kMaxAtOnce = 64;

  Permutation(std::uint64_t count, std::uint64_t key)
      : count_(count), key_(key), bits_(std::max<std::uint64_t>(kLeastBits, std::bit_width(count - 1))) {}

  std::uint64_t operator()(std::uint64_t place) const {
    do {
      place = once(place);
    } while (place >= count_);
    return place;
  }

  /// The same for each of a few places. Their rounds are independent, so the processor overlaps them.
  void apply(std::span<std::uint64_t> places) const {
    std::array<std::uint64_t, kMaxAtOnce> values{};
    std::array<std::size_t, kMaxAtOnce> owners{};
    std::copy(places.begin(), places.end(), values.begin());
    std::iota(owners.begin(), owners.end(), 0);
    for (std::size_t left = places.size(); left > 0;) {
      for (int round = 0; round < kRounds; ++round) {
        for (std::size_t i = 0; i < left; ++i) values[i] = step(values[i], round);
      }
      std::size_t kept = 0;
      for (std::size_t i = 0; i < left; ++i) {
        places[owners[i]] = values[kept] = values[i];
        owners[kept] = owners[i];
        kept += values[i] >= count_ ? 1 : 0;
      }
      left = kept;
    }
  }

 private:
  static constexpr int kRounds = 8;
  static constexpr std::uint64_t kLeastBits = 8;  // Narrower networks favour some orders.

  /// With an odd number of bits, the halves take turns at being the longer.
  [[nodiscard]] std::uint64_t step(std::uint64_t place, int round) const {
    const std::uint64_t right_bits = (bits_ + round % 2) / 2;
    const std::uint64_t left_bits = bits_ - right_bits;
    const std::uint64_t right = place & ((std::uint64_t{1} << right_bits) - 1);
    const std::uint64_t noise = base::mix(key_, right * kRounds + round) & ((std::uint64_t{1} << left_bits) - 1);
    return right << left_bits | ((place >> right_bits) ^ noise);
  }

  [[nodiscard]] std::uint64_t once(std::uint64_t place) const {
    for (int round = 0; round < kRounds; ++round) place = step(place, round);
    return place;
  }

  std::uint64_t count_;
  std::uint64_t key_;
  std::uint64_t bits_;
};

}  // namespace ringside::pipeline
