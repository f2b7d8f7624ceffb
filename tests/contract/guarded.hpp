#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "tests/contract/contract.hpp"

namespace ringside::test {

/// Around a pack, a warp of packs and a block of them, and then more than a stand-in's grid takes in one stride.
constexpr std::array<std::size_t, 10> kAwkwardCounts{0, 1, 3, 4, 5, 17, 127, 1024, 1031, 70'001};

/// Values on the device, which start `offset` elements past an aligned address, with guards on both sides.
template <class Value = float>
class Guarded {
 public:
  Guarded(const std::vector<Value>& values, std::size_t offset)
      : first_(kGuards + offset), count_(values.size()), all_(device(), with_guards(values)) {}

  [[nodiscard]] Value* data() const { return all_.data() + first_; }

  /// Fails the test if a guard has changed.
  [[nodiscard]] std::vector<Value> read() const {
    const std::vector<Value> all = all_.read();
    const auto values = all.begin() + first_;
    EXPECT_EQ(std::count(all.begin(), values, kGuard), first_) << "written before the start";
    EXPECT_EQ(std::count(values + count_, all.end(), kGuard), kGuards) << "written past the end";
    return {values, values + count_};
  }

 private:
  static constexpr std::size_t kGuards = 32;
  static constexpr Value kGuard = 99;

  [[nodiscard]] std::vector<Value> with_guards(const std::vector<Value>& values) const {
    std::vector<Value> all(first_ + count_ + kGuards, kGuard);
    std::copy(values.begin(), values.end(), all.begin() + first_);
    return all;
  }

  std::size_t first_;
  std::size_t count_;
  OnDevice<Value> all_;
};

/// Calls `check(count, offset, other_offset)` for awkward counts, and for arrays that are aligned, that are out of line
/// together, and that are out of line with each other.
template <class Check>
void for_awkward_arrays(Check check) {
  for (const std::size_t count : kAwkwardCounts) {
    for (const auto& [offset, other] : {std::pair<std::size_t, std::size_t>{0, 0}, {1, 1}, {3, 3}, {0, 2}, {1, 0}}) {
      SCOPED_TRACE(testing::Message() << count << " elements at " << offset << " and " << other);
      check(count, offset, other);
    }
  }
}

}  // namespace ringside::test
