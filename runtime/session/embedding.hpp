#pragma once

#include <optional>

#include "collectives/control/tcp/tcp_control_plane.hpp"
#include "runtime/session/binding.hpp"
#include "runtime/session/watchdog/watchdog.hpp"

namespace ringside::detail {

/// What an interpreter such as Python gives a `Session` besides its options.
struct Embedding {
  /// The process may have been bound earlier, for a loader.
  std::optional<session::BoundRank> bound{};
  /// With one, the ranks meet through it and not through MPI.
  std::optional<collectives::KeyValueStore> store{};
  session::StackReader read_stack{};
};

}  // namespace ringside::detail
