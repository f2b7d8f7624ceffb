#include "platform/device/cpu/elementwise.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/device/cpu/non_temporal_copy.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#define RINGSIDE_TARGET(features) [[gnu::target(features)]]
#else
#define RINGSIDE_TARGET(features)
#endif

namespace ringside::device {
namespace {

template <class Element>
[[gnu::always_inline]] inline void visit(const Element element) {
  const auto [rows, columns] = element.extent();
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t count = columns;
#pragma omp simd
    for (std::size_t column = 0; column < count; ++column) element(row, column);
  }
}

/// The same sums in the same order, but row by row, which vectorises.
[[gnu::always_inline]] inline void visit(const kernels::SumColumns sum) {
  visit(kernels::Fill{sum.sums, 0.0F, sum.columns});
  for (std::size_t row = 0; row < sum.rows; ++row) {
#pragma omp simd
    for (std::size_t column = 0; column < sum.columns; ++column)
      sum.sums[column] += sum.values[row * sum.columns + column];
  }
}

struct EveryElement {
  template <class Format, Reduction kReduction>
  [[gnu::always_inline]] void visit(const kernels::Combine kernel) const {
#pragma omp simd
    for (std::size_t i = 0; i < kernel.count; ++i) kernel.one<Format, kReduction>(i);
  }
};

/// The type and the reduction are looked at once, and not for each element.
[[gnu::always_inline]] inline void visit(const kernels::Combine& combine) {
  base::with_format(combine.type, kernels::Combine::Dispatch<EveryElement>{combine, {}});
}

/// The usual case, eight pixels at a time, since compilers take three times as long to part the channels. Returns how
/// many pixels it has done.
[[gnu::always_inline]] inline std::size_t to_colour_planes(const kernels::NormalizeImages kernel, std::size_t image) {
  using Half [[gnu::vector_size(16)]] = std::uint8_t;
  using Integers [[gnu::vector_size(32)]] = std::int32_t;
  using Floats [[gnu::vector_size(32)]] = float;
  const std::uint8_t* in = kernel.bytes + image * kernel.pixels * 3;
  float* out = reinterpret_cast<float*>(kernel.values) + image * kernel.pixels * 3;
  std::size_t pixel = 0;
  for (; pixel + 8 <= kernel.pixels; pixel += 8) {
    Half low;
    Half high;
    std::memcpy(&low, in + 3 * pixel, sizeof low);
    std::memcpy(&high, in + 3 * pixel + 8, sizeof high);
    // Each pixel's three bytes start a lane.
    low = __builtin_shufflevector(low, low, 0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11);
    high = __builtin_shufflevector(high, high, 4, 5, 6, 6, 7, 8, 9, 9, 10, 11, 12, 12, 13, 14, 15, 15);
    using Quarter [[gnu::vector_size(16)]] = std::int32_t;
    const Integers lanes = __builtin_shufflevector(reinterpret_cast<Quarter>(low), reinterpret_cast<Quarter>(high), 0,
                                                   1, 2, 3, 4, 5, 6, 7);
#pragma GCC unroll 3
    for (int channel = 0; channel < 3; ++channel) {
      const Floats values =
          __builtin_convertvector(lanes >> 8 * channel & 0xff, Floats) * kernel.scale[channel] + kernel.offset[channel];
      std::memcpy(out + channel * kernel.pixels + pixel, &values, sizeof values);
    }
  }
  return pixel;
}

struct EveryPixel {
  const kernels::NormalizeImages& normalize;

  template <class Format, std::size_t kChannels>
  [[gnu::always_inline]] void visit() const {
    if (kChannels == 1 || normalize.channels_last) return in_layout<Format, kChannels, true>(normalize);
    in_layout<Format, kChannels, false>(normalize);
  }

  template <class Format, std::size_t kChannels, bool kChannelsLast>
  [[gnu::always_inline]] static void in_layout(const kernels::NormalizeImages kernel) {
    using Stored = typename Format::Stored;
    constexpr std::size_t kLargeValues = std::size_t{2} << 20U;
    if (kernel.images * kernel.pixels * kChannels < kLargeValues)
      return directly<Format, kChannels, kChannelsLast>(kernel);

    // A large batch is made a piece at a time in the nearest cache, and sent straight to memory.
    constexpr std::size_t kPiece = 256;
    constexpr std::size_t kPlanes = kChannelsLast ? 1 : kChannels;
    alignas(64) std::array<Stored, kPiece * kChannels> values{};
    kernels::NormalizeImages piece = kernel;
    piece.values = reinterpret_cast<std::byte*>(values.data());
    piece.images = 1;
    const NonTemporalCopy past_caches;
    for (std::size_t image = 0; image < kernel.images; ++image) {
      Stored* out = reinterpret_cast<Stored*>(kernel.values) + image * kernel.pixels * kChannels;
      for (std::size_t first = 0; first < kernel.pixels; first += kPiece) {
        piece.bytes = kernel.bytes + (image * kernel.pixels + first) * kChannels;
        piece.pixels = std::min(kPiece, kernel.pixels - first);
        directly<Format, kChannels, kChannelsLast>(piece);
        const std::size_t count = piece.pixels * kChannels / kPlanes;
        for (std::size_t plane = 0; plane < kPlanes; ++plane)
          past_caches.copy(out + plane * kernel.pixels + first * kChannels / kPlanes, &values[plane * count],
                           count * sizeof(Stored));
      }
    }
  }

  template <class Format, std::size_t kChannels, bool kChannelsLast>
  [[gnu::always_inline]] static void directly(const kernels::NormalizeImages kernel) {
    constexpr bool kToColourPlanes = std::is_same_v<typename Format::Stored, float> && kChannels == 3 && !kChannelsLast;
    for (std::size_t image = 0; image < kernel.images; ++image) {
      const std::size_t done = kToColourPlanes ? to_colour_planes(kernel, image) : 0;
#pragma omp simd
      for (std::size_t pixel = done; pixel < kernel.pixels; ++pixel)
        kernel.one<Format, kChannels, kChannelsLast>(image, pixel);
    }
  }
};

[[gnu::always_inline]] inline void visit(const kernels::NormalizeImages& normalize) {
  normalize.dispatch(EveryPixel{normalize});
}

struct EveryPatch {
  kernels::FoldImages fold;

  template <class Format, std::size_t kChannels>
  [[gnu::always_inline]] void visit() const {
    auto* out = reinterpret_cast<typename Format::Stored*>(fold.normalize.values);
    for (std::size_t image = 0; image < fold.normalize.images; ++image) {
      for (std::size_t row = 0; row < kernels::folded_length(fold.height); ++row) {
        for (std::size_t column = 0; column < kernels::folded_length(fold.width); ++column) {
          fold.patch<Format, kChannels>(image, row, column, out);
          out += kernels::folded_channels(kChannels);
        }
      }
    }
  }
};

[[gnu::always_inline]] inline void visit(const kernels::FoldImages& fold) { fold.normalize.dispatch(EveryPatch{fold}); }

struct EveryPair {
  SumBoth sum;

  template <class Format>
  [[gnu::always_inline]] void operator()(Format /*format*/) const {
    const kernels::Combine kernel{sum.first, sum.second, sum.type, Reduction::kSum, 1, sum.count};
    const auto* first = reinterpret_cast<const typename Format::Stored*>(sum.first);
    auto* second = reinterpret_cast<typename Format::Stored*>(sum.second);
#pragma omp simd
    for (std::size_t i = 0; i < kernel.count; ++i) {
      kernel.one<Format, Reduction::kSum>(i);
      second[i] = first[i];
    }
  }
};

[[gnu::always_inline]] inline void visit(const SumBoth& sum) { base::with_format(sum.type, EveryPair{sum}); }

[[gnu::always_inline]] inline void visit(const kernels::SumSquares sum) {
  for (std::size_t lane = 0; lane < sum.lanes; ++lane) sum.sums[lane] = sum.earlier(lane);
  for (std::size_t first = 0; first < sum.count; first += sum.lanes) {
    const float* values = sum.values + first;
    const std::size_t count = std::min(sum.lanes, sum.count - first);
#pragma omp simd
    for (std::size_t lane = 0; lane < count; ++lane) sum.sums[lane] += values[lane] * values[lane];
  }
}

template <class Format, bool kWiden>
[[gnu::always_inline]] inline void convert_all(const kernels::Convert convert) {
#pragma omp simd
  for (std::size_t i = 0; i < convert.count; ++i) convert.one<Format, kWiden>(i);
}

[[gnu::always_inline]] inline void visit(const kernels::Convert& convert) {
  using base::Bfloat16;
  using base::Float16;
  if (convert.type == DataType::kBfloat16)
    return convert.widen ? convert_all<base::Bfloat16, true>(convert) : convert_all<base::Bfloat16, false>(convert);
  convert.widen ? convert_all<base::Float16, true>(convert) : convert_all<base::Float16, false>(convert);
}

[[gnu::always_inline]] inline void visit(const kernels::PlanStep& plan) { plan(0, 0); }

[[gnu::always_inline]] inline void visit(const kernels::SgdStep step) {
  const kernels::StepScalars plan = *step.scalars;
  if (plan.gradient_scale < 0) return;
#pragma omp simd
  for (std::size_t i = 0; i < step.count; ++i) step.apply(plan, i);
}

/// Optimizer state has usually left the caches since the last step, and four streams outrun the hardware prefetcher.
[[gnu::always_inline]] inline void visit(const kernels::AdamWStep step) {
  constexpr std::size_t kLine = 16;
  constexpr std::size_t kAhead = 512;
  constexpr int kIntoLevel2 = 2;
  const kernels::StepScalars plan = *step.scalars;
  if (plan.gradient_scale < 0) return;
  std::size_t first = 0;
  for (; first + kAhead < step.count; first += kLine) {
    __builtin_prefetch(step.gradients + first + kAhead, 0, kIntoLevel2);
    __builtin_prefetch(step.weights + first + kAhead, 0, kIntoLevel2);
    __builtin_prefetch(step.mean + first + kAhead, 0, kIntoLevel2);
    __builtin_prefetch(step.variance + first + kAhead, 0, kIntoLevel2);
#pragma omp simd
    for (std::size_t i = 0; i < kLine; ++i) step.apply(plan, first + i);
  }
#pragma omp simd
  for (std::size_t i = first; i < step.count; ++i) step.apply(plan, i);
}

[[gnu::always_inline]] inline void visit(const kernels::SoftmaxCrossEntropy softmax) {
  constexpr kernels::SoftmaxCrossEntropy::Share kAll{0, 1};
  for (std::size_t sample = 0; sample < softmax.samples; ++sample) {
    const std::size_t best = softmax.best_class(sample, kAll);
    softmax.finish(sample, kAll, best, softmax.exponentiate(sample, kAll, best));
  }
}

template <class Element>
RINGSIDE_TARGET("avx2")
void visit_avx2(const Element& element) {
  visit(element);
}

template <class Element>
RINGSIDE_TARGET("avx512f,avx512bw,avx512vl,avx512dq")
void visit_avx512(const Element& element) {
  visit(element);
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) {
    return InstructionSet::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

std::string_view name_of(InstructionSet set) {
  constexpr std::array<std::string_view, 3> kNames{"baseline SIMD", "AVX2", "AVX-512"};
  return kNames[static_cast<std::size_t>(set)];
}

template <class Element>
void run_elementwise(const Element& element, InstructionSet set) {
  switch (set) {
    case InstructionSet::kAvx512:
      return visit_avx512(element);
    case InstructionSet::kAvx2:
      return visit_avx2(element);
    case InstructionSet::kBaseline:
      return visit(element);
  }
}

#define RINGSIDE_INSTANTIATE(Name) template void run_elementwise(const kernels::Name&, InstructionSet);
RINGSIDE_FOR_EACH_KERNEL(RINGSIDE_INSTANTIATE)
template void run_elementwise(const SumBoth&, InstructionSet);

void flush_denormals() {
#if defined(__x86_64__)
  constexpr unsigned kFlushToZero = 1U << 15;
  constexpr unsigned kDenormalsAreZero = 1U << 6;
  _mm_setcsr(_mm_getcsr() | kFlushToZero | kDenormalsAreZero);
#elif defined(__aarch64__)
  constexpr std::uint64_t kFlushToZero = 1U << 24;
  std::uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | kFlushToZero));
#endif
}

}  // namespace ringside::device
