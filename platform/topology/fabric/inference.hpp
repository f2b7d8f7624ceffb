#pragma once

#include <string>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// Who is paired with `host` in a round of a tournament in which all meet once; -1 if it rests.
int partner_in_round(int host, int round, int hosts);
constexpr int rounds_for(int hosts) { return hosts - 1 + hosts % 2; }

/// Groups hosts by the bandwidth between each two, a symmetric matrix. A group is kept where its members reach each
/// other at least a third faster than they reach its nearest neighbours.
Fabric infer_fabric(const std::vector<std::string>& hosts, std::vector<std::vector<double>> bandwidth);

}  // namespace ringside::topology
