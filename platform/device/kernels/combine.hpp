#pragma once

// The arithmetic of collectives, for elements of any type. Part of kernels.hpp.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <ringside/data_type.hpp>

#include "platform/base/number_formats.hpp"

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

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    base::with_format(type, [&](auto format) {
      using Format = decltype(format);
      using Stored = typename Format::Stored;
      switch (reduction) {
        case Reduction::kSum:
          return combine_all<Format, Reduction::kSum>(loop);
        case Reduction::kMin:
          return combine_all<Format, Reduction::kMin>(loop);
        case Reduction::kMax:
          return combine_all<Format, Reduction::kMax>(loop);
        case Reduction::kMean:
          const auto divide = [kernel = *this](Stored& value) { value = kernel.divided<Format>(value); };
          return loop(count, divide, reinterpret_cast<Stored*>(values));
      }
    });
  }

 private:
  template <class Format, Reduction kReduction, class Loop>
  RINGSIDE_ELEMENT void combine_all(Loop loop) const {
    using Stored = typename Format::Stored;
    const auto combine = [](Stored& value, Stored term) { value = combined<Format, kReduction>(value, term); };
    loop(count, combine, reinterpret_cast<Stored*>(values), reinterpret_cast<const Stored*>(terms));
  }
};

/// sums += terms.
inline Combine adding(float* sums, const float* terms, std::size_t count) {
  return {reinterpret_cast<std::uint8_t*>(sums),
          reinterpret_cast<const std::uint8_t*>(terms),
          DataType::kFloat32,
          Reduction::kSum,
          1,
          count};
}

}  // namespace ringside::kernels
