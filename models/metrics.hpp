#pragma once

// What evaluations of the built-in models report besides the loss and the accuracy.

#include <cmath>

#include <ringside/report.hpp>

namespace ringside::models {

/// The sums that they come from.
inline constexpr const char* kTopFive = "top5";
inline constexpr const char* kTokens = "tokens";

inline Metrics classifier_metrics(const Evaluation& summed) {
  return {{"top5_accuracy", summed.metrics.at(kTopFive) / static_cast<double>(summed.samples)}};
}

inline Metrics language_metrics(const Evaluation& summed) {
  return {{"perplexity", std::exp(summed.loss)}, {kTokens, summed.metrics.at(kTokens)}};
}

}  // namespace ringside::models
