#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

/// What was found and measured on one host of a cluster. Rates are in bytes per second.
struct HostResult {
  /// Stands for the host's own memory in `copies`, where it has no GPU.
  static constexpr int kNoGpu = -1;

  std::string name{};
  /// Each GPU's label, and the fewest NVLinks that one has.
  std::vector<std::string> gpus{};
  int nvlinks = 0;
  /// The RDMA ports that are up.
  int ports = 0;
  /// From pinned memory to each GPU, by its index.
  std::map<int, double> copies{};
  /// With each host that it was paired with, by its index, in the slower direction.
  std::map<int, double> links{};
  Findings findings{};

  [[nodiscard]] bool is_bad() const;
  [[nodiscard]] std::optional<double> best_link() const;
};

/// For each host, the one that it is paired with in a round of measurements, or -1.
using Pairing = std::vector<int>;

/// Fills in the hosts' links. `measure` runs one round, and returns the rate that arrived at each host. Each host meets
/// the one before it and the one after it in a ring, and a slow link gets a second try. A host whose links were all
/// slow then meets the nearest sound ones, so that it is not blamed for its neighbours.
void survey_links(std::vector<HostResult>& hosts, const std::function<std::vector<double>(const Pairing&)>& measure);

/// For each host, the keys of those of its copies that are far slower than the same copy on the median host, or on
/// the known good one.
std::vector<std::set<int>> slow_copies(const std::vector<HostResult>& hosts, const topology::Machine& good);

/// Adds a finding for each slow copy and slow host, and puts each host's gravest finding first.
void name_outliers(std::vector<HostResult>& hosts, const topology::Machine& good);

}  // namespace ringside::doctor
