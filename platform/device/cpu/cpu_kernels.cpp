#include "platform/device/cpu/cpu_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/device/cpu/openblas.hpp"

// Highway compiles this file once for each instruction set, and picks one at run time. Most loops are plain ones, which
// the compiler vectorises. They take their kernel by value, so that it can see that no store changes the arguments.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/device/cpu/cpu_kernels.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringside::device::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kCacheLine = 64;

/// The loop for a kernel's `for_each`.
struct Loop {
  template <class Apply, class... Values>
  void operator()(std::size_t count, Apply apply, Values*... arrays) const {
    for (std::size_t i = 0; i < count; ++i) apply(arrays[i]...);
  }
};

/// The same, for arrays of floats that do not overlap and that have left the caches. Were it inlined, GCC would
/// forget that they do not overlap, and check that again for each cache line.
struct PrefetchingLoop {
  template <class Apply, class... Floats>
  HWY_NOINLINE void operator()(std::size_t count, Apply apply, Floats* HWY_RESTRICT... arrays) const {
    constexpr std::size_t kLine = kCacheLine / sizeof(float);
    constexpr std::size_t kAhead = 512;
    constexpr int kIntoLevel2 = 2;
    std::size_t first = 0;
    for (; first + kAhead < count; first += kLine) {
      (__builtin_prefetch(arrays + first + kAhead, 0, kIntoLevel2), ...);
      for (std::size_t i = 0; i < kLine; ++i) apply(arrays[first + i]...);
    }
    Loop()(count - first, apply, arrays + first...);
  }
};

/// Copies without first reading what it overwrites. `hwy::FlushStream` must follow before another thread reads that.
void stream_bytes(void* to, const void* from, std::size_t bytes) {
  const hn::ScalableTag<std::uint8_t> tag;
  auto* out = static_cast<std::uint8_t*>(to);
  const auto* in = static_cast<const std::uint8_t*>(from);
  const bool can_stream = HWY_TARGET != HWY_SCALAR && reinterpret_cast<std::uintptr_t>(to) % kCacheLine == 0;
  const std::size_t streamed = can_stream ? bytes / kCacheLine * kCacheLine : 0;
  for (std::size_t at = 0; at < streamed; at += hn::Lanes(tag)) hn::Stream(hn::LoadU(tag, in + at), tag, out + at);
  if (streamed < bytes) std::memcpy(out + streamed, in + streamed, bytes - streamed);
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// Normalises one RGB image into planes of float32, eight pixels at a time, since on x86 compilers take three times as
/// long to part the channels. Returns how many pixels it has done.
std::size_t to_colour_planes(const kernels::NormalizeImages kernel, std::size_t image) {
  const hn::FixedTag<float, 8> floats;
  const hn::FixedTag<std::int32_t, 8> integers;
  const hn::FixedTag<std::uint8_t, 32> bytes;
  const hn::FixedTag<std::uint8_t, 16> half;
  // Where each pixel starts in its half of the vector. The upper half is loaded from 8 bytes on.
  constexpr std::array<std::int32_t, 8> kStarts{0, 3, 6, 9, 4, 7, 10, 13};
  constexpr std::int32_t kZeroUpperBytes = -256;
  const std::uint8_t* in = kernel.bytes + image * kernel.pixels * 3;
  float* out = reinterpret_cast<float*>(kernel.values) + image * kernel.pixels * 3;
  std::size_t pixel = 0;
  for (; pixel + 8 <= kernel.pixels; pixel += 8) {
    const auto rgb = hn::Combine(bytes, hn::LoadU(half, in + 3 * pixel + 8), hn::LoadU(half, in + 3 * pixel));
    for (int channel = 0; channel < 3; ++channel) {
      const auto indices = hn::LoadU(integers, kStarts.data()) + hn::Set(integers, kZeroUpperBytes + channel);
      const auto values = hn::ConvertTo(floats, hn::TableLookupBytesOr0(rgb, indices));
      hn::StoreU(values * hn::Set(floats, kernel.scale[channel]) + hn::Set(floats, kernel.offset[channel]), floats,
                 out + channel * kernel.pixels + pixel);
    }
  }
  return pixel;
}

#else

std::size_t to_colour_planes(const kernels::NormalizeImages& /*kernel*/, std::size_t /*image*/) { return 0; }

#endif

template <class Format, std::size_t kChannels, bool kChannelsLast>
void normalize_in_cache(const kernels::NormalizeImages kernel) {
  constexpr bool kToColourPlanes = std::is_same_v<typename Format::Stored, float> && kChannels == 3 && !kChannelsLast;
  for (std::size_t image = 0; image < kernel.images; ++image) {
    const std::size_t done = kToColourPlanes ? to_colour_planes(kernel, image) : 0;
    for (std::size_t pixel = done; pixel < kernel.pixels; ++pixel)
      kernel.one<Format, kChannels, kChannelsLast>(image, pixel);
  }
}

/// A large batch is made a piece at a time in the nearest cache, and sent straight to memory.
template <class Format, std::size_t kChannels, bool kChannelsLast>
void normalize(const kernels::NormalizeImages& kernel) {
  using Stored = typename Format::Stored;
  constexpr std::size_t kLargeValues = std::size_t{2} << 20U;
  if (kernel.images * kernel.pixels * kChannels < kLargeValues)
    return normalize_in_cache<Format, kChannels, kChannelsLast>(kernel);

  constexpr std::size_t kPiece = 256;
  constexpr std::size_t kPlanes = kChannelsLast ? 1 : kChannels;
  alignas(kCacheLine) std::array<Stored, kPiece * kChannels> values{};
  kernels::NormalizeImages piece = kernel;
  piece.values = reinterpret_cast<std::byte*>(values.data());
  piece.images = 1;
  for (std::size_t image = 0; image < kernel.images; ++image) {
    Stored* out = reinterpret_cast<Stored*>(kernel.values) + image * kernel.pixels * kChannels;
    for (std::size_t first = 0; first < kernel.pixels; first += kPiece) {
      piece.bytes = kernel.bytes + (image * kernel.pixels + first) * kChannels;
      piece.pixels = std::min(kPiece, kernel.pixels - first);
      normalize_in_cache<Format, kChannels, kChannelsLast>(piece);
      const std::size_t count = piece.pixels * kChannels / kPlanes;
      for (std::size_t plane = 0; plane < kPlanes; ++plane)
        stream_bytes(out + plane * kernel.pixels + first * kChannels / kPlanes, &values[plane * count],
                     count * sizeof(Stored));
    }
  }
  hwy::FlushStream();
}

struct EveryPixel {
  const kernels::NormalizeImages& kernel;

  template <class Format, std::size_t kChannels>
  void visit() const {
    if (kChannels == 1 || kernel.channels_last) return normalize<Format, kChannels, true>(kernel);
    normalize<Format, kChannels, false>(kernel);
  }
};

struct EveryPatch {
  const kernels::FoldImages& kernel;

  template <class Format, std::size_t kChannels>
  void visit() const {
    const kernels::FoldImages fold = kernel;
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

/// For every kernel that has `for_each`.
template <class Elementwise>
void run(const Elementwise& kernel) {
  kernel.for_each(Loop());
}

/// Optimizer state has usually left the caches since the last step, and four streams outrun the hardware prefetcher.
void run(const kernels::AdamWStep& step) { step.for_each(PrefetchingLoop()); }

void run(const Gemm& gemm) { OpenBlas::of_process().multiply(gemm); }
void run(const kernels::PlanStep& plan) { plan.decide(); }
void run(const kernels::PlanParameter& plan) { plan.decide(); }
void run(const kernels::NormalizeImages& kernel) { kernel.dispatch(EveryPixel{kernel}); }
void run(const kernels::FoldImages& kernel) { kernel.normalize.dispatch(EveryPatch{kernel}); }

void run(const kernels::AddBias add) {
  for (std::size_t row = 0; row < add.rows; ++row) {
    for (std::size_t column = 0; column < add.columns; ++column) add(row, column);
  }
}

void run(const kernels::SumColumns sum) {
  std::fill_n(sum.sums, sum.columns, 0.0F);
  for (std::size_t row = 0; row < sum.rows; ++row) {
    const float* values = sum.values + row * sum.columns;
    for (std::size_t column = 0; column < sum.columns; ++column) sum.sums[column] += values[column];
  }
}

void run(const kernels::SumSquares sum) {
  for (std::size_t lane = 0; lane < sum.lanes; ++lane) sum.sums[lane] = sum.earlier(lane);
  for (std::size_t first = 0; first < sum.count; first += sum.lanes) {
    const float* values = sum.values + first;
    const std::size_t count = std::min(sum.lanes, sum.count - first);
    for (std::size_t lane = 0; lane < count; ++lane) sum.sums[lane] += values[lane] * values[lane];
  }
}

void run(const kernels::SoftmaxCrossEntropy softmax) {
  constexpr kernels::SoftmaxCrossEntropy::Share kAll{0, 1};
  for (std::size_t sample = 0; sample < softmax.samples; ++sample) {
    const std::size_t best = softmax.best_class(sample, kAll);
    softmax.finish(sample, kAll, best, softmax.exponentiate(sample, kAll, best));
  }
}

void run_here(const Kernel& kernel) {
  std::visit([](const auto& alternative) { run(alternative); }, kernel);
}

void sum_into_both_here(std::uint8_t* first, std::uint8_t* second, DataType type, std::size_t count) {
  base::with_format(type, [&]<class Format>(Format) {
    using Stored = typename Format::Stored;
    const auto sum = [](Stored& a, Stored& b) { b = a = kernels::Combine::combined<Format, Reduction::kSum>(a, b); };
    Loop()(count, sum, reinterpret_cast<Stored*>(first), reinterpret_cast<Stored*>(second));
  });
}

}  // namespace
}  // namespace ringside::device::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringside::device {

HWY_EXPORT(run_here);
HWY_EXPORT(sum_into_both_here);
HWY_EXPORT(stream_bytes);

void run_on_cpu(const Kernel& kernel) { HWY_DYNAMIC_DISPATCH(run_here)(kernel); }

void sum_into_both(std::uint8_t* first, std::uint8_t* second, DataType type, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(sum_into_both_here)(first, second, type, count);
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t kLargeBytes = std::size_t{512} << 10U;
  if (bytes < kLargeBytes) {
    std::memcpy(to, from, bytes);
  } else {
    HWY_DYNAMIC_DISPATCH(stream_bytes)(to, from, bytes);
    hwy::FlushStream();
  }
}

const char* instruction_set_name() {
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  if ((targets & HWY_AVX3) != 0) return "AVX-512";
  return (targets & HWY_AVX2) != 0 ? "AVX2" : "baseline SIMD";
}

}  // namespace ringside::device
#endif
