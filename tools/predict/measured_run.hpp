#pragma once

#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "tools/predict/step_model.hpp"

namespace ringside::predict {

/// A run's speed, as it was measured.
struct MeasuredPoint {
  int ranks = 0;
  double global_batch = 0;
  double samples_per_second = 0;
  /// On the model's own scale: throughput, over that of as many ranks that wait for no other.
  double efficiency = 0;
};

/// One rank's work in a run of `ringside train`, without its waits for other ranks.
struct MeasuredRun {
  Workload workload{};
  double gradient_bytes = 0;
  /// That rank's samples in a step.
  double batch = 0;
  std::vector<std::string> warnings{};
  bool on_cpu = false;
  /// This run, and the others of its scaling result.
  std::vector<MeasuredPoint> points{};
};

/// Reads the output of `ringside train --json` or `ringside scale --json`. Any fault is an `InputError` with the file
/// and the line.
MeasuredRun read_measured_run(const base::Source& source);

}  // namespace ringside::predict
