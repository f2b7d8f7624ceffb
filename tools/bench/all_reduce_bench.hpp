#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include <ringside/data_type.hpp>
#include <ringside/device.hpp>

#include "collectives/control/control_plane.hpp"

namespace ringside::bench {

struct AllReduceCase {
  DataType type = DataType::kFloat32;
  Reduction reduction = Reduction::kSum;
  std::size_t count = 0;
  int warm_ups = 1;
  /// By default, enough for a steady figure.
  std::optional<int> iterations{};
};

struct AllReduceTiming {
  /// Of one operation, as the mean over ranks.
  double seconds = 0;
  /// Elements, over all ranks.
  std::size_t wrong = 0;
};

/// Times `reduce` as nccl-tests does: back to back, with one wait at the end. Then checks every element of one more
/// run, whose inputs give an exact result in any order. `reduce` leaves the result in `output`, which may be `input`,
/// and queues its work on the compute stream or does it at once. Collective.
AllReduceTiming time_all_reduce(Device& device, collectives::ControlPlane& control, const AllReduceCase& test,
                                void* input, void* output, const std::function<void()>& reduce);

}  // namespace ringside::bench
