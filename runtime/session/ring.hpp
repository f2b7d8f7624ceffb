#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collectives/connect.hpp"
#include "runtime/session/ring_choice.hpp"
#include "runtime/session/warnings.hpp"

namespace ringside::session {

struct RingOptions {
  RingMode mode = RingMode::kPlanned;
  /// As `ContextOptions::check_rings` and `Overrides::blocking`.
  bool read_back = false;
  bool blocking = false;
  /// What tells this host from others for the transport, if that is not its name: NCCL_HOSTID.
  std::string host_id{};
  /// This host's place along the ring, and what gave it: "fabric", "slurm" or "ranks".
  int host_place = 0;
  std::string host_order = "ranks";
  std::function<decltype(collectives::connect_ring)> connector = collectives::connect_ring;
};

/// The job's communicator. It plans and connects the ring on first use, so a program that needs none pays for none.
class Ring final : public Communicator {
 public:
  /// All the references must outlive it.
  Ring(Device& device, collectives::ControlPlane& control, const topology::Machine& machine,
       const topology::Placement& placement, Warnings& warnings, RingOptions options);

  /// Connects, unless that is done. The first call is collective, and blocks.
  const collectives::Connection& connect();
  /// Makes one more connection, beside the job's own. Collective.
  [[nodiscard]] collectives::Connection connect_another(RingMode mode);

  /// These two are empty before `connect`. The order lists the ranks along the first ring.
  [[nodiscard]] const collectives::Connection& connection() const { return connection_; }
  [[nodiscard]] const std::vector<int>& order() const { return order_; }
  [[nodiscard]] std::string host_order() const {
    return options_.mode == RingMode::kRankOrder ? "ranks" : options_.host_order;
  }

  Buffer allocate(std::size_t bytes) override { return connect().communicator->allocate(bytes); }

 private:
  void start(const detail::Collective& collective, Stream& stream) override;
  [[nodiscard]] collectives::RingChoice plan(RingMode mode);

  Device& device_;
  collectives::ControlPlane& control_;
  const topology::Machine& machine_;
  const topology::Placement& placement_;
  Warnings& warnings_;
  RingOptions options_;
  collectives::Connection connection_;
  std::vector<int> order_;
};

}  // namespace ringside::session
