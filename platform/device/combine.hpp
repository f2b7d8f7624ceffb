#pragma once

// The arithmetic of collectives, for one element of any type. Part of kernels.hpp.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <ringside/data_type.hpp>

#include "platform/device/element.hpp"

namespace ringside::kernels {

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
    const std::uint32_t rounded = size > 0x7f800000U    ? 0x7e00U
                                  : size >= 0x47800000U ? 0x7c00U
                                  : size < 0x38800000U  ? small
                                                        : normal;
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

/// values = values (reduction) terms. `Reduction::kMean` instead divides the values by `divisor`, and reads no terms.
struct Combine {
  std::uint8_t* values;
  const std::uint8_t* terms;
  DataType type;
  Reduction reduction;
  int divisor;
  std::size_t count;

  template <class Format>
  [[nodiscard]] RINGSIDE_ELEMENT typename Format::Stored divided(typename Format::Stored value) const {
    using Value = decltype(Format::load(value));
    using Divisor = std::conditional_t<(sizeof(Value) < sizeof(int)), int, Value>;
    return Format::store(static_cast<Value>(Format::load(value) / static_cast<Divisor>(divisor)));
  }

  template <class Format, Reduction kReduction>
  RINGSIDE_ELEMENT static typename Format::Stored combined(typename Format::Stored value,
                                                           typename Format::Stored term) {
    using Value = decltype(Format::load(value));
    const Value a = Format::load(value);
    const Value b = Format::load(term);
    if constexpr (kReduction != Reduction::kSum) {
      return Format::store((kReduction == Reduction::kMin ? b < a : b > a) ? b : a);
    } else if constexpr (std::is_integral_v<Value>) {
      using Unsigned = std::make_unsigned_t<Value>;
      return static_cast<Value>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    } else {
      return Format::store(a + b);
    }
  }

  template <class Format, Reduction kReduction>
  RINGSIDE_ELEMENT void one(std::size_t i) const {
    auto* own = reinterpret_cast<typename Format::Stored*>(values) + i;
    if constexpr (kReduction == Reduction::kMean) {
      *own = divided<Format>(*own);
    } else {
      *own = combined<Format, kReduction>(*own, reinterpret_cast<const typename Format::Stored*>(terms)[i]);
    }
  }

  /// Runs `Range::visit<Format, reduction>` for this kernel's own type and reduction.
  template <class Range>
  struct Dispatch {
    const Combine& kernel;
    Range range;

    template <class Format>
    RINGSIDE_ELEMENT void operator()(Format /*format*/) const {
      switch (kernel.reduction) {
        case Reduction::kSum:
          return range.template visit<Format, Reduction::kSum>(kernel);
        case Reduction::kMean:
          return range.template visit<Format, Reduction::kMean>(kernel);
        case Reduction::kMin:
          return range.template visit<Format, Reduction::kMin>(kernel);
        case Reduction::kMax:
          return range.template visit<Format, Reduction::kMax>(kernel);
      }
    }
  };

  struct OneElement {
    std::size_t i;

    template <class Format, Reduction kReduction>
    RINGSIDE_ELEMENT void visit(const Combine& kernel) const {
      kernel.one<Format, kReduction>(i);
    }
  };

  [[nodiscard]] Extent extent() const { return {1, count}; }
  RINGSIDE_ELEMENT void operator()(std::size_t /*row*/, std::size_t i) const {
    with_format(type, Dispatch<OneElement>{*this, {i}});
  }
};

inline Combine adding(float* sums, const float* terms, std::size_t count) {
  return {reinterpret_cast<std::uint8_t*>(sums),
          reinterpret_cast<const std::uint8_t*>(terms),
          DataType::kFloat32,
          Reduction::kSum,
          1,
          count};
}

}  // namespace ringside::kernels
