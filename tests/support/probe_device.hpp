#pragma once

#include <memory>
#include <string>

#include "collectives/connect.hpp"
#include "tests/support/race_checker.hpp"

namespace ringside::test {

/// What a probe does to the device that it wraps.
struct ProbeOptions {
  /// The checker is not told when `waiter` waits for an event of the stream `awaited`, as if that wait had been
  /// removed from the code. The real wait still happens, so the run itself has no race.
  std::string waiter{};
  std::string awaited{};
  /// The checker is told that large copies out of device memory run beside the compute stream, rather than in it.
  bool snapshots_aside = false;
  /// The CPU stream of this name is delayed before each operation, with that operation's outputs full of NaN.
  /// New device memory is full of NaN too.
  std::string slow_stream{};
  /// How many steps the host may have in flight: 1 as on the CPU, or 2 as on a GPU.
  int queue_depth = 1;
  /// A larger allocation fails, as on a device that is nearly full.
  std::size_t max_bytes = SIZE_MAX;
};

/// The CPU device, with every operation reported to a checker.
Device probe_device(std::shared_ptr<RaceChecker> checker, const ProbeOptions& options);

/// `connect_ring` for a probe device, which reports each all-reduce too.
collectives::Connection connect_probed(Device& device, collectives::ControlPlane& control,
                                       const collectives::RingChoice& ring);

}  // namespace ringside::test
