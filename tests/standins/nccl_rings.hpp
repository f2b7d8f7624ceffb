#pragma once

#include <vector>

#include "tests/standins/fabric.hpp"

namespace standin {

/// One host's part of a ring.
struct Channel {
  std::vector<int> ranks{};
  int card_in = 0;
  int card_out = 0;
};

/// Chooses this host's rings as NCCL does: its GPUs in PCI order, unless NCCL_GRAPH_FILE says otherwise. Heeds
/// NCCL_GRAPH_DUMP_FILE, and publishes where the rings enter. A graph that would crash NCCL, or be misread, is a
/// breach.
std::vector<Channel> choose_channels(Fabric& fabric);

/// Once all ranks have published, chains the hosts in rank order and logs the rings.
void join_channels(const Fabric& fabric, const std::vector<Channel>& channels);

/// What comes of connecting to the peers, which NCCL leaves until the first collective.
ncclResult_t connect_peers(const Fabric& fabric);

}  // namespace standin
