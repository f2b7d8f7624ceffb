#pragma once

// What a thread holds in its registers, and how a warp combines it.

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstring>

#include "models/torch/fused/kernels/kernels.hpp"

namespace ringside::fused::kernels {

constexpr int kWarp = 32;

/// Neighbouring elements, widened to fp32. Arithmetic goes element by element.
struct Pack {
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[kPack];
};

__device__ inline Pack operator+(Pack left, const Pack& right) {
#pragma unroll
  for (int i = 0; i < kPack; ++i) left[i] += right[i];
  return left;
}

__device__ inline Pack operator-(Pack left, const Pack& right) {
#pragma unroll
  for (int i = 0; i < kPack; ++i) left[i] -= right[i];
  return left;
}

__device__ inline Pack operator*(Pack left, const Pack& right) {
#pragma unroll
  for (int i = 0; i < kPack; ++i) left[i] *= right[i];
  return left;
}

__device__ inline void operator+=(Pack& left, const Pack& right) { left = left + right; }

__device__ inline Pack repeat(float value) { return {{value, value, value, value, value, value, value, value}}; }

/// `total` plus each element, first to last.
__device__ inline float accumulate(float total, const Pack& pack) {
#pragma unroll
  for (int i = 0; i < kPack; ++i) total += pack[i];
  return total;
}

/// A bf16 is the upper half of a float.
__device__ inline float widen(Bf16 value) { return __uint_as_float(static_cast<unsigned>(value.bits) << 16); }

__device__ inline Pack load(const Bf16* from) {
  const uint4 bits = *reinterpret_cast<const uint4*>(from);
  const auto low = [](unsigned word) { return __uint_as_float(word << 16); };
  const auto high = [](unsigned word) { return __uint_as_float(word & 0xffff0000U); };
  return {{low(bits.x), high(bits.x), low(bits.y), high(bits.y), low(bits.z), high(bits.z), low(bits.w), high(bits.w)}};
}

__device__ inline Pack load(const float* from) {
  const float4 a = reinterpret_cast<const float4*>(from)[0];
  const float4 b = reinterpret_cast<const float4*>(from)[1];
  return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

/// Zeros stand for an array that is null.
template <class Element>
__device__ Pack load_optional(const Element* array, Index at) {
  return array != nullptr ? load(array + at) : Pack{};
}

/// Two values rounded to bf16, in one word.
__device__ inline unsigned narrow(float low, float high) {
  const __nv_bfloat162 both = __floats2bfloat162_rn(low, high);
  unsigned word = 0;
  memcpy(&word, &both, sizeof word);
  return word;
}

__device__ inline void store(Bf16* to, const Pack& x) {
  *reinterpret_cast<uint4*>(to) = {narrow(x[0], x[1]), narrow(x[2], x[3]), narrow(x[4], x[5]), narrow(x[6], x[7])};
}

__device__ inline void store(float* to, const Pack& x) {
  reinterpret_cast<float4*>(to)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4*>(to)[1] = {x[4], x[5], x[6], x[7]};
}

/// Every thread of the warp must call these two, and gets the result.
__device__ inline float warp_sum(float x) {
  for (int step = kWarp / 2; step > 0; step /= 2) x += __shfl_xor_sync(~0U, x, step);
  return x;
}

__device__ inline float warp_max(float x) {
  for (int step = kWarp / 2; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(~0U, x, step));
  return x;
}

}  // namespace ringside::fused::kernels
