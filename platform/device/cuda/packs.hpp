#pragma once

// Device code that moves neighbouring elements in one wide load or store.

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "platform/device/cuda/grid.hpp"

namespace ringside::kernels {

/// This thread's place along the grid's x, and the number of such places.
__device__ inline std::size_t grid_thread() { return std::size_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x; }
__device__ inline std::size_t grid_threads() { return std::size_t{gridDim.x} * kThreadsPerBlock; }

template <class Value, std::size_t kLength>
struct alignas(sizeof(Value) * kLength) Pack {
  Value at[kLength];
};

/// How many elements a pack has, where the widest of these types is to fill `kPackBytes`.
template <class... Values>
constexpr std::size_t kPackLength = kPackBytes / std::max({sizeof(Values)...});

template <std::size_t kLength, class Value>
__device__ bool starts_pack(const Value* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % sizeof(Pack<Value, kLength>) == 0;
}

template <std::size_t kLength, class Value>
__device__ Pack<Value, kLength> load_pack(const Value* from) {
  return *reinterpret_cast<const Pack<Value, kLength>*>(from);
}

/// `__stwb` is an ordinary store, but always one instruction. nvcc 13 splits an assignment here into one for each
/// element.
template <class Value, std::size_t kLength>
__device__ void store_pack(Value* to, const Pack<Value, kLength>& pack) {
  using Words = std::conditional_t<sizeof pack == sizeof(uint4), uint4, uint2>;
  static_assert(sizeof pack == sizeof(Words));
  __stwb(reinterpret_cast<Words*>(to), base::same_bits<Words>(pack));
}

/// A pack of an array, in registers.
template <class Value, std::size_t kLength>
struct HeldPack {
  Value* place;
  Pack<std::remove_const_t<Value>, kLength> pack;

  __device__ void write_back() const {
    if constexpr (!std::is_const_v<Value>) store_pack(place, pack);
  }
};

template <std::size_t kLength, class Apply, class... Values>
__device__ void apply_to_packs(Apply apply, HeldPack<Values, kLength>... held) {
#pragma unroll
  for (std::size_t i = 0; i < kLength; ++i) apply(held.pack.at[i]...);
  (held.write_back(), ...);
}

/// Shares the calls `apply(arrays[i]...)`, for each i below `count`, among the grid's threads. `apply` takes the
/// elements of arrays that are not const by reference. The compiler drops the load of one that it only writes.
///
/// Whole packs start where the first array is aligned. If the others are not aligned there too, there are no packs.
template <class Apply, class First, class... Others>
__device__ void for_each_element(std::size_t count, Apply apply, First* first, Others*... others) {
  constexpr std::size_t kLength = kPackLength<First, Others...>;
  const std::size_t head = (kLength - reinterpret_cast<std::uintptr_t>(first) / sizeof(First) % kLength) % kLength;
  const bool has_packs = head < count && (starts_pack<kLength>(others + head) && ...);
  const std::size_t packed = has_packs ? (count - head) / kLength * kLength : 0;
  for (std::size_t i = head + grid_thread() * kLength; i < head + packed; i += grid_threads() * kLength) {
    apply_to_packs<kLength>(apply, HeldPack<First, kLength>{first + i, load_pack<kLength>(first + i)},
                            HeldPack<Others, kLength>{others + i, load_pack<kLength>(others + i)}...);
  }
  for (std::size_t loose = grid_thread(); loose < count - packed; loose += grid_threads()) {
    const std::size_t i = loose < head ? loose : loose + packed;
    apply(first[i], others[i]...);
  }
}

}  // namespace ringside::kernels
