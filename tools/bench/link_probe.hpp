#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collectives/control/control_plane.hpp"

namespace ringside::bench {

struct LinkRates {
  /// Each meets every other, so the time grows with their number.
  static constexpr int kMaxHosts = 1024;

  std::vector<std::string> hosts{};
  /// Bytes per second between each two, as the mean of both directions.
  std::vector<std::vector<double>> bandwidth{};
};

/// The lowest rank on each host, ascending.
std::vector<int> first_ranks(const collectives::ControlPlane& control);

/// Streams data to and from a rank that names this one in turn, and returns the bytes per second that arrived here.
/// Collective: a rank that rests gives -1.
double probe_partner(collectives::ControlPlane& control, int partner, base::Seconds length);

/// Streams data between each host's first rank and every other's. All hosts are paired at once, so that the pairs
/// which share an uplink slow each other down, as they would in a ring. Collective.
LinkRates probe_links(collectives::ControlPlane& control, base::Seconds each_round,
                      const std::function<void(int done, int rounds)>& progress);

}  // namespace ringside::bench
