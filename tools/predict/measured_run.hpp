#pragma once

#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "tools/predict/step_model.hpp"

namespace ringside::predict {

/// One rank's work in a run of `ringside train`, without its waits for other ranks.
struct MeasuredRun {
  Workload workload{};
  double gradient_bytes = 0;
  /// That rank's samples in a step.
  double batch = 0;
  std::vector<std::string> warnings{};
  bool on_cpu = false;
};

/// Reads the output of `ringside train --json` or `ringside scale --json`. Any fault is an `InputError` with the file
/// and the line.
MeasuredRun read_measured_run(const base::Source& source);

}  // namespace ringside::predict
