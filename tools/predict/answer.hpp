#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "platform/base/json.hpp"
#include "tools/predict/request.hpp"

namespace ringside::predict {

/// All that `ringside predict` is asked, once its files have been read.
struct Question {
  /// The hosts' name.
  std::string system{};
  /// By rising size.
  std::vector<Cluster> clusters{};
  Job job{};
  StepOptions step{};
  std::optional<double> target{};
};

/// What is modelled for one size, as JSON and as labelled lines.
struct Answer {
  nlohmann::json fields{};
  std::vector<std::pair<std::string, std::string>> lines{};
};

/// Throws an `InputError` if the job cannot run on that cluster.
Answer answer_for(const Question& question, const Cluster& cluster);

}  // namespace ringside::predict
