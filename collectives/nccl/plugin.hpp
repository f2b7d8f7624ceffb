#pragma once

// The entry to libringside_nccl.so. NCCL is linked only there, so that a run on the CPU or on one GPU never loads it.

#include "collectives/connect.hpp"
#include "platform/base/plugin.hpp"

namespace ringside::collectives {

inline constexpr base::Plugin<decltype(connect_ring)> kNcclPlugin{"nccl", "NCCL", "set NCCL_HOME, and build again"};

}  // namespace ringside::collectives
