#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <ringside/data_type.hpp>

namespace ringside {

/// The element type and row-major shape of one tensor. An empty shape is a scalar.
struct TensorSpec {
  DataType type = DataType::kFloat32;
  std::vector<std::size_t> shape{};

  [[nodiscard]] std::size_t elements() const {
    std::size_t count = 1;
    for (const std::size_t length : shape) count *= length;
    return count;
  }
  [[nodiscard]] std::size_t bytes() const { return elements() * size_of(type); }
  bool operator==(const TensorSpec&) const = default;
};

/// A dense row-major tensor in memory that someone else owns.
struct NamedTensor {
  std::string name{};
  TensorSpec spec{};
  void* data = nullptr;
};

/// A rank's share of a batch that a program has made itself, in device memory. Each tensor's first axis counts the
/// samples. One is called "input", the targets if there are any "target", and the others become extra fields.
using Tensors = std::vector<NamedTensor>;

}  // namespace ringside
