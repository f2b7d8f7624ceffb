#pragma once

#include <vector>

#include "collectives/planner/link_model.hpp"

namespace ringside::collectives {

/// A cycle through some vertices of a link model. `routes[i]` leads from `vertices[i]` to the next.
struct Cycle {
  std::vector<int> vertices{};
  std::vector<const LinkModel::Route*> routes{};
};

// Both searches try near routes first, and stop after a fixed number of steps, so they are quick and give the same
// answer everywhere.

/// The cycle with the most bandwidth, and among those the shortest. Exact for up to 8 GPUs.
Cycle best_cycle(const LinkModel& model, const std::vector<int>& vertices);

/// As many cycles of `rate` as the links carry, up to `max_cycles`.
std::vector<Cycle> pack_cycles(const LinkModel& model, const std::vector<int>& vertices, double rate, bool nvlink_only,
                               int max_cycles);

/// What each of these cycles gets when they all run at one rate, and the link that limits them (-1 if there is none).
std::pair<double, int> shared_rate(const LinkModel& model, const std::vector<Cycle>& cycles);

/// No set of cycles through these vertices can carry more.
double bandwidth_bound(const LinkModel& model, const std::vector<int>& vertices, bool nvlink_only);

}  // namespace ringside::collectives
