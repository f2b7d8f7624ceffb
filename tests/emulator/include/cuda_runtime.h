#pragma once

// CUDA's language extensions, intrinsics and launches, on the emulator.

#include <math.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "cuda_runtime_api.h"
#include "tests/emulator/emulator.hpp"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A host thread runs one block at a time. As on a GPU, a block finds whatever the one before it left.
#define __shared__ thread_local

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }
inline void __syncwarp(unsigned mask = 0xffffffff) { emulator::shuffle(mask, 0, 0); }

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int lane) {
  static_assert(sizeof value <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle(mask, bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int lane_mask) {
  return __shfl_sync(mask, value, static_cast<int>(emulator::lane()) ^ lane_mask);
}

template <class Value>
void __stwb(Value* to, Value value) {
  *to = value;
}

// The C library declares private functions with these two names.
#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }
#if !__GLIBC_PREREQ(2, 42)
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#endif
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }

template <class Number>
Number min(Number a, Number b) {
  return b < a ? b : a;
}

template <class Number>
Number max(Number a, Number b) {
  return a < b ? b : a;
}

namespace emulator {

template <class... Parameters, std::size_t... kIndex>
std::tuple<Parameters...> copy_arguments([[maybe_unused]] void** arguments, std::index_sequence<kIndex...>) {
  return {*static_cast<Parameters*>(arguments[kIndex])...};
}

}  // namespace emulator

/// Runs the kernel before it returns, whatever the stream.
template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes = 0, cudaStream_t /*stream*/ = nullptr) {
  emulator::require(shared_bytes == 0, "dynamic shared memory is not emulated");
  const emulator::Dim3 blocks{grid.x, grid.y, grid.z};
  const emulator::Dim3 threads{block.x, block.y, block.z};
  if (!emulator::is_valid_launch(blocks, threads)) return cudaErrorInvalidConfiguration;
  const auto copies = emulator::copy_arguments<Parameters...>(arguments, std::index_sequence_for<Parameters...>{});
  const auto launch = [=] { emulator::run(blocks, threads, [&] { std::apply(kernel, copies); }); };
  if (emulator::on_launch != nullptr) emulator::on_launch(launch);
  launch();
  return cudaSuccess;
}
