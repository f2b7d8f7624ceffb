#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"
#include "platform/topology/machine/relation.hpp"

namespace ringside::collectives {

/// A host's links as capacities that transfers share. Bandwidths are the GB/s of payload that NCCL expects of each
/// kind of link, unless the machine has a measured or a degraded figure.
class LinkModel {
 public:
  /// One direction of one link.
  struct Link {
    std::string name;
    double bandwidth;
  };

  struct Route {
    /// Indices into `links`, each with how much of it a byte uses up.
    std::vector<std::pair<int, double>> hops{};
    /// Empty for NVLink.
    std::optional<topology::Relation> relation{};
    std::optional<int> nic{};

    /// Lower is nearer.
    [[nodiscard]] int distance() const { return relation ? 1 + static_cast<int>(*relation) : 0; }
  };

  explicit LinkModel(const topology::Machine& machine);

  [[nodiscard]] const std::vector<Link>& links() const { return links_; }
  /// Stands for the rest of the cluster, among the GPUs' indices.
  [[nodiscard]] int network() const { return gpus_; }
  /// One route between GPUs; one for each of the nearest working cards to or from the network.
  [[nodiscard]] const std::vector<Route>& routes(int from, int to) const { return routes_[from * (gpus_ + 1) + to]; }
  /// What one of a GPU's NVLinks carries; 0 if it has none.
  [[nodiscard]] double nvlink_rate(int gpu) const { return nvlink_rates_[gpu]; }

 private:
  class Builder;

  int gpus_;
  std::vector<Link> links_;
  std::vector<std::vector<Route>> routes_;
  std::vector<double> nvlink_rates_;
};

}  // namespace ringside::collectives
