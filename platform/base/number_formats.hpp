#pragma once

// How each `DataType` is stored, and how its values are read and written. Kernels use this on both kinds of device.

#include <cstdint>
#include <cstring>

#include <ringside/data_type.hpp>

/// Marks a function that both the CPU's kernels and CUDA's use.
#ifdef __CUDACC__
#define RINGSIDE_ELEMENT __host__ __device__ __forceinline__
#else
#define RINGSIDE_ELEMENT [[gnu::always_inline]] inline
#endif

namespace ringside::base {

template <class To, class From>
RINGSIDE_ELEMENT To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// How a type is stored, and the type that its arithmetic is done in.
template <class Value>
struct Plain {
  using Stored = Value;
  RINGSIDE_ELEMENT static Value load(Value value) { return value; }
  RINGSIDE_ELEMENT static Value store(Value value) { return value; }
};

// Both round to the nearest value, and to the even one on a tie.

struct Bfloat16 {
  using Stored = std::uint16_t;
  RINGSIDE_ELEMENT static float load(Stored bits) { return same_bits<float>(std::uint32_t{bits} << 16U); }
  RINGSIDE_ELEMENT static Stored store(float value) {
    const auto bits = same_bits<std::uint32_t>(value);
    return static_cast<Stored>((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U
                                                                  : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U);
  }
};

struct Float16 {
  using Stored = std::uint16_t;
  RINGSIDE_ELEMENT static float load(Stored bits) {
    const std::uint32_t size = bits & 0x7fffU;
    const std::uint32_t rebiased = (size << 13U) + (size >= 0x7c00U ? 0x70000000U : 0x38000000U);
    const auto small = same_bits<std::uint32_t>(static_cast<float>(static_cast<std::int32_t>(size)) * 0x1p-24F);
    return same_bits<float>((size < 0x400U ? small : rebiased) | (std::uint32_t{bits} & 0x8000U) << 16U);
  }
  RINGSIDE_ELEMENT static Stored store(float value) {
    const auto bits = same_bits<std::uint32_t>(value);
    const std::uint32_t size = bits & 0x7fffffffU;
    // The last bit of one half is worth 2^-24, so adding it rounds to a multiple of the smallest float16.
    const std::uint32_t small = same_bits<std::uint32_t>(same_bits<float>(size) + 0.5F) - 0x3f000000U;
    const std::uint32_t normal = (size - 0x38000000U + 0xfffU + (size >> 13U & 1U)) >> 13U;
    std::uint32_t rounded = size < 0x38800000U ? small : normal;
    rounded = size >= 0x47800000U ? 0x7c00U : rounded;  // Too large: infinity.
    rounded = size > 0x7f800000U ? 0x7e00U : rounded;   // Not a number.
    return static_cast<Stored>(rounded | (bits >> 16U & 0x8000U));
  }
};

/// Calls `use` with an object of the format that stores this type.
template <class Use>
RINGSIDE_ELEMENT void with_format(DataType type, Use use) {
  switch (type) {
    case DataType::kUint8:
      return use(Plain<std::uint8_t>{});
    case DataType::kInt8:
      return use(Plain<std::int8_t>{});
    case DataType::kInt32:
      return use(Plain<std::int32_t>{});
    case DataType::kUint32:
      return use(Plain<std::uint32_t>{});
    case DataType::kInt64:
      return use(Plain<std::int64_t>{});
    case DataType::kUint64:
      return use(Plain<std::uint64_t>{});
    case DataType::kBfloat16:
      return use(Bfloat16{});
    case DataType::kFloat16:
      return use(Float16{});
    case DataType::kFloat32:
      return use(Plain<float>{});
    case DataType::kFloat64:
      return use(Plain<double>{});
  }
}

}  // namespace ringside::base
