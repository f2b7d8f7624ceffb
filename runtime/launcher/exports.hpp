#pragma once

#include "runtime/launcher/rank_placement.hpp"

namespace ringside::launcher {

/// The variables that `exec` sets for its command, over those of `environment`: they give its rank and its devices.
/// With `own_gpu_only` it is shown just its own GPU, rather than all of the job's.
Variables exports_for(const Host& host, const Environment& environment, const RankPlacement& rank, bool own_gpu_only);

/// Leaves this process with the variables of `environment`, and `exports` over them.
void export_variables(const Environment& environment, const Variables& exports);

/// Says which of those variables the command cannot rely on, if this rank can tell.
std::vector<std::string> export_warnings(const Host& host, const Environment& environment, const RankPlacement& rank,
                                         bool own_gpu_only);

}  // namespace ringside::launcher
