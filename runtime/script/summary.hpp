#pragma once

#include <vector>

#include <ringside/report.hpp>

#include "runtime/report/report_json.hpp"
#include "runtime/script/recorder.hpp"

namespace ringside::script {

/// What each rank of a script sends to rank 0. Its samples are its own, and its times are in seconds.
struct Figures {
  /// The shares have all waiting for other ranks under `all_reduce`.
  RankReport rank{};
  int cores = 0;
  Sightings seen{};
  std::uint64_t steps = 0;
  std::uint64_t samples = 0;
  double seconds = 0;
  std::uint64_t steady_steps = 0;
  std::uint64_t steady_samples = 0;
  double steady_seconds = 0;
  StepSeconds step_seconds{};
  std::size_t usual_samples = 0;
  std::size_t usual_passes = 0;
  std::size_t parameters = 0;
  int workers = 0;
  std::vector<float> waits{};
  /// On rank 0's clock.
  std::vector<TimelineSpan> spans{};
  std::vector<std::string> warnings{};

  /// Sets all that a recorder has measured. Its times are `clock_offset` ahead of rank 0's.
  void take(const Recorder& recorder, double clock_offset);
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sightings, loader, forward, backward, optimizer, collectives,
                                   collectives_in_backward, ddp, sharded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Figures, rank, cores, seen, steps, samples, seconds, steady_steps, steady_samples,
                                   steady_seconds, step_seconds, usual_samples, usual_passes, parameters, workers,
                                   waits, spans, warnings)

/// The report of all ranks, with every span that they have. What the hooks could not see is unknown, and a warning says
/// why. A rank that has no steps, such as one that has not answered, is left out of the means.
Report summarise(std::vector<Figures> all);

}  // namespace ringside::script
