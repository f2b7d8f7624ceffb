#pragma once

#include "runtime/launcher/seat.hpp"

namespace ringside {

/// The variables that `exec` sets for its command: those that tell it of its rank and seat, except for any that
/// `environment` has already. With `own_gpu_only` it is shown just its own GPU, rather than all of the job's.
Variables exports_for(const Host& host, const Environment& environment, const Seat& seat, bool own_gpu_only);

/// Says why MASTER_ADDR is missing or wrong, if this rank can tell that it is.
std::optional<std::string> meeting_warning(const Host& host, const Environment& environment);

}  // namespace ringside
