#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ringside/model.hpp>
#include <ringside/report.hpp>

#include "runtime/report/roofline.hpp"
#include "runtime/report/step_recorder.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::report {

/// What a report needs that a `StepRecorder` does not have.
struct RunFacts {
  /// On the device.
  std::vector<NamedTensor> weights{};
  std::vector<std::size_t> bucket_bytes{};
  /// Of one step on one rank, and what this rank's device can do. With both, the report has a roofline.
  std::optional<Work> work{};
  std::function<Roof()> roof{};
  std::optional<Evaluation> evaluation{};
  bool interrupted = false;
  std::filesystem::path trace_file{};
  std::vector<std::string> warnings{};
  Execution execution{};
  /// Of the threads that wrote checkpoints while training went on.
  double saving_cpu_seconds = 0;
  int accumulation = 1;
  std::vector<Evaluation> evaluations{};
  std::optional<std::uint64_t> best_step{};
  bool stopped_early = false;
};

/// The fields that do not depend on how a rank has trained.
RankReport describe_site(const topology::Placement& placement, const std::string& host);

/// The report as `Overrides::report` has it printed.
std::string marked_line(const Report& report);

/// Puts every rank's figures together. The recorder must be paused. If the ranks' weights differ, the job will fail
/// when its session closes. Collective.
Report summarise(detail::Rank& rank, const StepRecorder& recorder, const RunFacts& facts);

}  // namespace ringside::report
