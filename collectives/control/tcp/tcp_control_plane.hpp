#pragma once

// A control plane that needs no MPI. Every rank connects to rank 0. A port is open only until the ranks that it was
// opened for have connected, and it takes only those who know the job's token.

#include <functional>

#include "collectives/control/control_plane.hpp"

namespace ringside::collectives {

/// What a rank must know to find the others.
struct Meeting {
  int rank = 0;
  int size = 1;
  /// Rank 0's. Without one, all ranks are on this host, and listen only on its loopback interface.
  std::string host{};
  base::Seconds timeout{};
};

/// A store that all ranks share, such as PyTorch's.
struct KeyValueStore {
  std::function<void(const std::string& key, const std::string& value)> set{};
  /// Waits until the key has been set.
  std::function<std::string(const std::string& key)> get{};
};

/// Meets at a port and with a token that all ranks know already. Collective.
std::unique_ptr<ControlPlane> meet_at_port(const Meeting& meeting, int port, const std::string& token);

/// Rank 0 takes a free port and a random token, and leaves both in the store. Collective.
std::unique_ptr<ControlPlane> meet_through_store(const Meeting& meeting, const KeyValueStore& store);

}  // namespace ringside::collectives
