#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "platform/device/backend.hpp"

namespace ringside::test {

/// A product of host matrices, by its definition.
inline std::vector<float> reference_product(const device::Gemm& gemm) {
  std::vector<float> c;
  for (std::size_t row = 0; row < gemm.m; ++row) {
    for (std::size_t column = 0; column < gemm.n; ++column) {
      double sum = 0;
      for (std::size_t i = 0; i < gemm.k; ++i) {
        sum += static_cast<double>(gemm.a[gemm.transpose_a ? i * gemm.m + row : row * gemm.k + i]) *
               gemm.b[gemm.transpose_b ? column * gemm.k + i : i * gemm.n + column];
      }
      c.push_back(static_cast<float>(sum));
    }
  }
  return c;
}

/// Infinite if the sizes differ or a value is not a number.
inline double largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size()) return std::numeric_limits<double>::infinity();
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(static_cast<double>(a[i]) - b[i]);
    largest = std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::max(largest, difference);
  }
  return largest;
}

}  // namespace ringside::test
