#pragma once

#include <vector>

#include "collectives/collective.hpp"

namespace ringside::collectives {

/// The low-latency route between hosts. In each round a rank doubles the number of ranks whose values it has, so a
/// barrier or a small all-reduce takes log2(N) hops rather than the ring's 2(N - 1).
class RecursiveDoubling {
 public:
  /// Collective.
  explicit RecursiveDoubling(ControlPlane& control);

  /// False, on every rank, if the collective is not one for this route.
  bool try_to_perform(const detail::Collective& collective);

 private:
  ControlPlane& control_;
  std::vector<ControlPlane::Links> rounds_;
  /// This rank's values, then those of each following rank.
  Buffer known_;
};

}  // namespace ringside::collectives
