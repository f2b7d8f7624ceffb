#pragma once

// The arithmetic of collectives, for one element of any type. Part of kernels.hpp.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <ringside/data_type.hpp>

#include "platform/device/kernels/element.hpp"

namespace ringside::kernels {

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
    base::with_format(type, Dispatch<OneElement>{*this, {i}});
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
