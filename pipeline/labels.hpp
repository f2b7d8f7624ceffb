#pragma once

// Counts and checks class labels and tokens.

#include <algorithm>

#include <ringside/dataset.hpp>

#include "pipeline/origin.hpp"

namespace ringside::pipeline {

/// Finds the number of classes from the labels.
class ClassCounter {
 public:
  void add(std::int64_t label) {
    min_ = std::min(min_, label);
    max_ = std::max(max_, label);
  }
  [[nodiscard]] bool any() const { return min_ <= max_; }
  void describe(Origin& origin) const {
    origin.one_class = min_ == max_;
    origin.least_label = any() ? min_ : 0;
  }
  [[nodiscard]] std::size_t classes() const { return static_cast<std::size_t>(std::max<std::int64_t>(max_, 0)) + 1; }

 private:
  std::int64_t min_ = INT64_MAX;
  std::int64_t max_ = INT64_MIN;
};

/// Throws unless each of a sample's labels is a class. Where there are several, some may be `kIgnoredTarget`.
void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes);

/// Throws unless each of these int64 values is below `vocabulary`. Targets may also be `kIgnoredTarget`.
void check_tokens(const Dataset& data, std::size_t index, std::span<const std::byte> tokens, std::size_t vocabulary,
                  bool are_targets);

}  // namespace ringside::pipeline
