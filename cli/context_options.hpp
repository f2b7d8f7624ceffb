#pragma once

#include <ringside/context.hpp>

#include "cli/fabric_options.hpp"
#include "cli/options.hpp"

namespace ringside::cli {

inline Choices<RingMode> ring_modes() {
  using enum RingMode;
  return {{"planned", kPlanned}, {"rank-order", kRankOrder}, {"explicit", kExplicit}, {"forced", kForced}};
}

inline void add_device_option(CLI::App& app, ContextOptions& options) {
  using enum DeviceChoice;
  add_choice(app, "--device", {{"auto", kAuto}, {"cpu", kCpu}, {"cuda", kCuda}}, options.device,
             "auto takes a GPU if there is one with a driver");
}

inline void add_ring_options(CLI::App& app, ContextOptions& options) {
  add_choice(app, "--rings", ring_modes(), options.rings, "How the all-reduce rings are chosen and run");
  add_text(app, "--fabric", "FILE", options.fabric, kFabricHelp);
  app.add_flag("--check-rings", options.check_rings,
               "Read back the rings that NCCL built, and warn if they are not the plan's");
}

}  // namespace ringside::cli
