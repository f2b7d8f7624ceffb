#pragma once

#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

/// The variables that keep MPI, UCX, NCCL and Gloo from listening beyond loopback, if the job has only one host. A
/// library whose transports or interfaces the user has chosen is left alone.
Variables loopback_settings(const Environment& environment);

}  // namespace ringside::launcher
