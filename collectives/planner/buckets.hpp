#pragma once

#include <cstddef>
#include <vector>

#include <ringside/tensor.hpp>

namespace ringside::collectives {

/// A run of floats in a flat buffer.
struct Slice {
  std::size_t first = 0;
  std::size_t count = 0;

  [[nodiscard]] std::size_t end() const { return first + count; }
};

/// Where parameters lie in the flat buffers of weights, gradients and optimizer state, and how they are grouped.
struct Layout {
  struct Bucket {
    /// Its parameters, with the padding between them.
    Slice slice{};
    std::size_t parameters = 0;
    /// One of another type takes up as many floats as its bytes need.
    DataType type = DataType::kFloat32;
  };

  std::vector<Slice> parameters{};
  /// In the order of reduction: last parameters first. They cover [0, `floats`).
  std::vector<Bucket> buckets{};
  std::vector<std::size_t> bucket_of{};
  std::size_t floats = 0;
};

/// The size at which a bucket closes, given that of the bucket before it, or 0 for the first. A small first bucket
/// starts the network early, and each later one may be twice as large, up to `largest`.
std::size_t next_bucket_limit(std::size_t previous, std::size_t largest);

/// Cuts the parameters into buckets by that rule. A parameter is never split, and types never share a bucket.
Layout lay_out(const std::vector<TensorSpec>& parameters, std::size_t bucket_bytes);

}  // namespace ringside::collectives
