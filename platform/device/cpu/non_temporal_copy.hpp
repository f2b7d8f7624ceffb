#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ringside::device {

/// Copies that do not first read what they overwrite, for output so large that it would only push itself out of the
/// caches. Other threads see them once this is destroyed.
class NonTemporalCopy {
 public:
  NonTemporalCopy() = default;
  NonTemporalCopy(const NonTemporalCopy&) = delete;
  NonTemporalCopy& operator=(const NonTemporalCopy&) = delete;
  ~NonTemporalCopy() {
#ifdef __SSE2__
    _mm_sfence();
#endif
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    std::size_t done = 0;
#ifdef __SSE2__
    constexpr std::size_t kLine = 64;
    if (reinterpret_cast<std::uintptr_t>(to) % kLine == 0) done = bytes / kLine * kLine;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < done / sizeof(__m128i); ++at)
      _mm_stream_si128(static_cast<__m128i*>(to) + at, _mm_loadu_si128(static_cast<const __m128i*>(from) + at));
#endif
    if (done < bytes) std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, bytes - done);
  }
};

}  // namespace ringside::device
