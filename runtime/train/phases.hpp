#pragma once

// What the watchdog and NVIDIA's profilers call the parts of training.

#include "platform/device/phase.hpp"

namespace ringside::train {

inline constexpr device::Phase kForward{"forward"};
inline constexpr device::Phase kBackward{"backward"};
inline constexpr device::Phase kEvaluation{"evaluation"};
inline constexpr device::Phase kCheckpointing{"checkpointing"};
inline constexpr device::Phase kLoadingWeights{"loading weights"};
inline constexpr device::Phase kExporting{"exporting"};

}  // namespace ringside::train
