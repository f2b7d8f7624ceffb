#pragma once

#include <filesystem>

#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

/// Looks for ACS and an IOMMU in the way of traffic from a GPU to another, or to an RDMA card. It is for bare metal,
/// since a guest needs both.
Findings check_peer_traffic(const topology::Machine& machine, const std::filesystem::path& sysfs = "/sys");

}  // namespace ringside::doctor
