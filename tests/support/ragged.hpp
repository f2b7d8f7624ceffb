#pragma once

#include <cstring>

#include <ringside/dataset.hpp>

#include "tests/support/checks.hpp"

namespace ringside::test {

/// Sample n has from 0 to 5 tokens, which count up from n, with a target and a pair of floats for each.
class Ragged final : public Dataset {
 public:
  static constexpr std::size_t kBound = 5;
  static constexpr std::int64_t kClasses = 3;

  explicit Ragged(std::size_t count) : count_(count) {}

  static std::size_t length_of(std::size_t index) { return (index * 5 + 3) % (kBound + 1); }

  [[nodiscard]] std::size_t size() const override { return count_; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kInt64, {kBound}},
            .target = {DataType::kInt64, {kBound}},
            .classes = kClasses,
            .extra = {{"pairs", {DataType::kFloat32, {kBound, 2}}}, {"index", {DataType::kInt64}}},
            .varying = {"pairs", "input", "target"}};
  }

  void read(std::size_t index, const Sample& sample) const override {
    const std::size_t length = length_of(index);
    auto* tokens = reinterpret_cast<std::int64_t*>(sample.field("input", length).data());
    auto* targets = reinterpret_cast<std::int64_t*>(sample.field("target", length).data());
    auto* pairs = reinterpret_cast<float*>(sample.field("pairs", index == too_long ? kBound + 1 : length).data());
    for (std::size_t at = 0; at < length; ++at) {
      tokens[at] = static_cast<std::int64_t>(index + at);
      targets[at] = tokens[at] % kClasses;
      pairs[2 * at] = pairs[2 * at + 1] = 0.5F;
    }
    std::memcpy(sample.field("index").data(), &index, sizeof index);
  }

  std::size_t too_long = SIZE_MAX;

 private:
  std::size_t count_;
};

}  // namespace ringside::test
