#pragma once

#include "collectives/control/control_plane.hpp"
#include "platform/base/plugin.hpp"

namespace ringside::collectives {

/// Makes a control plane of all the ranks of the MPI job. It starts MPI unless the program has, and `close` then ends
/// it.
inline constexpr base::Plugin<std::unique_ptr<ControlPlane>(base::Seconds timeout)> kMpiPlugin{
    "mpi", "MPI", "install libopenmpi-dev, and build again"};

}  // namespace ringside::collectives
