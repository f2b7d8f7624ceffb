#pragma once

#include <algorithm>

#include "platform/device/backend.hpp"

namespace ringside::train {

/// Sums the squares of device arrays in an order that depends only on the kind of device, so ranks get the same bits.
/// Each array takes one launch, and the total one more. One stream at a time may use it.
class SquaredNorm {
 public:
  explicit SquaredNorm(Device& device)
      : values_per_lane_(device.is_cuda() ? kValuesPerBlock : 1), sums_(device.allocate(kMaxLanes * sizeof(float))) {}

  void reset() { used_lanes_ = 0; }
  void add(Stream& stream, const float* values, std::size_t count) {
    const std::size_t lanes = std::min((count + values_per_lane_ - 1) / values_per_lane_, kMaxLanes);
    device::launch(stream, kernels::SumSquares{sums_.data<float>(), values, lanes, count, used_lanes_});
    used_lanes_ = std::max(used_lanes_, lanes);
  }
  void total(Stream& stream, float* result) const {
    device::launch(stream, kernels::SumColumns{result, sums_.data<float>(), used_lanes_, 1});
  }

 private:
  /// As blocks, they fill the largest GPU. As floats, they stay in a CPU's nearest cache.
  static constexpr std::size_t kMaxLanes = 1024;
  /// Enough that a block's loads outweigh summing over its threads.
  static constexpr std::size_t kValuesPerBlock = 16384;

  std::size_t values_per_lane_;
  std::size_t used_lanes_ = 0;
  Buffer sums_;
};

}  // namespace ringside::train
