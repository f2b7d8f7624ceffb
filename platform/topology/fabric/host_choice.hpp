#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// One NVLink domain, or one switch of this level or a lower one.
struct FabricLevel {
  /// Reads "nvlink", "leaf", "spine", "core" or "tier-N".
  static std::optional<FabricLevel> parse(std::string_view name);
  [[nodiscard]] std::string noun() const;

  bool is_domain = false;
  int level = 0;
};

/// How many hosts a job wants, and how close together they must or should be.
struct HostRequest {
  /// Above this many, the largest groups are taken whole until the rest is few enough to search exactly.
  static constexpr int kExactCount = 256;

  int count = 1;
  std::vector<int> busy{};
  std::optional<FabricLevel> required{};
  std::optional<FabricLevel> preferred{};
};

struct HostChoice {
  /// In ring order.
  std::vector<int> hosts{};
  /// The domain or switch that holds them all; empty if none does.
  std::string within{};
  std::vector<std::string> reasons{};
  std::vector<std::string> warnings{};
};

/// A line for each reason why hosts are unavailable, such as "left out n[1-2] (cordoned)".
std::vector<std::string> describe_unavailable(const Fabric& fabric);

/// Takes the lowest NVLink domain that has room, or else the lowest switch; among equals, the one with the fewest free
/// hosts. Inside it, the hosts touch the fewest groups at each level from the top down, and among equals those with
/// the fewest free hosts. A host is free unless it is busy or unavailable. Throws an `Error` that says why, if the
/// request cannot be met.
HostChoice choose_hosts(const Fabric& fabric, const HostRequest& request);

}  // namespace ringside::topology
