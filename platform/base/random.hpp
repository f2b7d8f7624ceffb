#pragma once

#include <cstdint>

namespace ringside::base {

/// Hashes two numbers into one, with SplitMix64's finaliser. Randomness that is a function of what it is for, such as
/// (seed, epoch), needs no state and is the same on every rank, thread and standard library.
constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t value) {
  std::uint64_t bits = key + 0x9e3779b97f4a7c15ULL * (value + 1);
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31U;
}

/// Uniform in [0, 1).
constexpr float unit_float(std::uint64_t bits) { return static_cast<float>(bits >> 40U) * 0x1p-24F; }

}  // namespace ringside::base
