#pragma once

// What one CUDA thread does of the kernels that normalise images. The grid's y runs over the images.

#include "platform/device/cuda/packs.hpp"

namespace ringside::kernels {

/// A thread takes as many pixels at a time as make one pack of each channel.
struct NormalizePacks {
  const NormalizeImages& normalize;

  template <class Format, std::size_t kChannels>
  __device__ void visit() const {
    for (std::size_t image = blockIdx.y; image < normalize.images; image += gridDim.y) {
      if (kChannels == 1 || normalize.channels_last) {
        one_image<Format, kChannels, true>(image);
      } else {
        one_image<Format, kChannels, false>(image);
      }
    }
  }

  template <class Format, std::size_t kChannels, bool kChannelsLast>
  __device__ void one_image(std::size_t image) const {
    using Stored = typename Format::Stored;
    constexpr std::size_t kLength = kPackLength<Stored>;
    const std::size_t pixels = normalize.pixels;
    const std::uint8_t* in = normalize.bytes + image * pixels * kChannels;
    Stored* out = reinterpret_cast<Stored*>(normalize.values) + image * pixels * kChannels;
    const bool has_packs =
        starts_pack<kLength>(in) && starts_pack<kLength>(out) && (kChannelsLast || pixels % kLength == 0);
    const std::size_t packed = has_packs ? pixels / kLength * kLength : 0;
    for (std::size_t pixel = grid_thread() * kLength; pixel < packed; pixel += grid_threads() * kLength) {
      Pack<std::uint8_t, kLength> bytes[kChannels];
#pragma unroll
      for (std::size_t pack = 0; pack < kChannels; ++pack)
        bytes[pack] = load_pack<kLength>(in + pixel * kChannels + pack * kLength);
#pragma unroll
      for (std::size_t pack = 0; pack < kChannels; ++pack) {
        Pack<Stored, kLength> values;
#pragma unroll
        for (std::size_t i = 0; i < kLength; ++i) {
          const std::size_t source = kChannelsLast ? pack * kLength + i : i * kChannels + pack;
          values.at[i] = normalize.value_of<Format>(bytes[source / kLength].at[source % kLength], source % kChannels);
        }
        store_pack(out + (kChannelsLast ? pixel * kChannels + pack * kLength : pack * pixels + pixel), values);
      }
    }
    for (std::size_t pixel = packed + grid_thread(); pixel < pixels; pixel += grid_threads())
      normalize.one<Format, kChannels, kChannelsLast>(image, pixel);
  }
};

__device__ inline void run_thread(const NormalizeImages& normalize) { normalize.dispatch(NormalizePacks{normalize}); }

/// A thread takes a patch at a time, which is a whole number of packs.
struct FoldPacks {
  const FoldImages& fold;

  template <class Format, std::size_t kChannels>
  __device__ void visit() const {
    using Stored = typename Format::Stored;
    constexpr std::size_t kDepth = folded_channels(kChannels);
    auto* out = reinterpret_cast<Stored*>(fold.normalize.values);
    const std::size_t columns = folded_length(fold.width);
    for (std::size_t image = blockIdx.y; image < fold.normalize.images; image += gridDim.y) {
      for (std::size_t place = grid_thread(); place < fold.patches(); place += grid_threads()) {
        Stored values[kDepth];
        fold.patch<Format, kChannels>(image, place / columns, place % columns, values);
        store_patch(out + (image * fold.patches() + place) * kDepth, values);
      }
    }
  }

  template <class Stored, std::size_t kDepth>
  __device__ static void store_patch(Stored* to, const Stored (&values)[kDepth]) {
    constexpr std::size_t kLength = kPackLength<Stored>;
#pragma unroll
    for (std::size_t first = 0; first < kDepth; first += kLength) {
      Pack<Stored, kLength> pack;
#pragma unroll
      for (std::size_t i = 0; i < kLength; ++i) pack.at[i] = values[first + i];
      store_pack(to + first, pack);
    }
  }
};

__device__ inline void run_thread(const FoldImages& fold) { fold.normalize.dispatch(FoldPacks{fold}); }

}  // namespace ringside::kernels
