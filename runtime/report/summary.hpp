#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ringside/report.hpp>

#include "runtime/job.hpp"
#include "runtime/report/step_log.hpp"

namespace ringside {

/// What a report needs that the step log does not have.
struct RunFacts {
  /// On the device.
  std::vector<NamedTensor> weights{};
  std::vector<std::size_t> bucket_bytes{};
  /// Of one step on one rank.
  std::optional<Work> work{};
  std::optional<Evaluation> evaluation{};
  bool interrupted = false;
  std::filesystem::path trace_file{};
  std::vector<std::string> warnings{};
  Execution execution{};
};

/// Puts every rank's figures together. The log must be paused. Collective.
Report summarise(detail::Job& job, StepLog& log, const RunFacts& facts);

}  // namespace ringside
