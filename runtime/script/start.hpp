#pragma once

// What happens before a script starts. Neither MPI nor PyTorch is touched, so the script finds both as it would have.

#include <memory>

#include "collectives/control/control_plane.hpp"
#include "runtime/session/binding.hpp"

namespace ringside::script {

/// Binds this process. Under a launcher it also sets the variables of `ringside exec`.
session::BoundRank bind_script();

/// Meets the other ranks at a port that follows from MASTER_PORT. Collective.
std::unique_ptr<collectives::ControlPlane> meet_other_scripts(const launcher::Environment& environment);

}  // namespace ringside::script
