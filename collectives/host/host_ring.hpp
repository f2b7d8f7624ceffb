#pragma once

#include "collectives/connect.hpp"

namespace ringside::collectives {

/// `connect_ring` for the CPU device.
Connection connect_host_ring(ControlPlane& control, const RingChoice& choice);

}  // namespace ringside::collectives
