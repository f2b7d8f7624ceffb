#pragma once

#include "collectives/control/control_plane.hpp"
#include "collectives/control/mpi/mpi_session.hpp"

namespace ringside::collectives {

/// As `ControlPlane::connect`. No other links may have this tag, and the session must outlive them.
ControlPlane::Links connect_over_mpi(MpiSession& session, int previous, int next, int tag);

}  // namespace ringside::collectives
