#pragma once

#include <ATen/ATen.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringside/error.hpp>

namespace ringside::torch {

/// A batch's tensors by their names: "input", "target", and the rest of `SampleSpec::fields`.
class Fields {
 public:
  using Entry = std::pair<std::string, at::Tensor>;

  Fields() = default;
  Fields(std::initializer_list<Entry> entries) : entries_(entries) {}

  void add(std::string name, at::Tensor tensor) { entries_.emplace_back(std::move(name), std::move(tensor)); }

  /// Throws if there is none of that name.
  const at::Tensor& operator[](std::string_view name) const {
    for (const auto& [own, tensor] : entries_) {
      if (own == name) return tensor;
    }
    std::string names;
    for (const auto& [own, tensor] : entries_) names += (names.empty() ? "" : ", ") + own;
    throw InputError("the batch has no field '" + std::string(name) + "', but only " + names);
  }

  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace ringside::torch
