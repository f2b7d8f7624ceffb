#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <vector>

#include <ringside/dataset.hpp>
#include <ringside/torch/fields.hpp>

namespace ringside::torch {

/// One value for each sample. `right` may be left undefined, and the accuracy is then unknown.
struct Scores {
  at::Tensor losses;
  at::Tensor right{};
  /// How much each sample counts in the mean, such as its number of tokens. Undefined is 1.
  at::Tensor weights{};
  /// One tensor for each of `ModelOptions::sums`. Only an evaluation needs them.
  std::vector<at::Tensor> sums{};
};

using ScoreFunction = std::function<Scores(const at::Tensor& inputs, const at::Tensor& targets)>;
using FieldsScoreFunction = std::function<Scores(const Fields& batch)>;

/// From a value for each target, which is 0 where that is `kIgnoredTarget`: each sample's mean over its other targets.
/// The weights make the mean over a batch that of all those targets, as PyTorch's cross-entropy has it.
inline Scores mean_over_targets(const at::Tensor& targets, const at::Tensor& losses, const at::Tensor& right = {}) {
  const auto by_sample = [&](const at::Tensor& values) {
    return values.to(at::kFloat).reshape({targets.size(0), -1}).mean(1);
  };
  const at::Tensor weights = by_sample(targets.ne(kIgnoredTarget));
  const at::Tensor divisors = weights.masked_fill(weights.eq(0), 1);
  return {by_sample(losses) / divisors, right.defined() ? by_sample(right) / divisors : at::Tensor(), weights};
}

/// Cross-entropy over the logits' last dimension. A sample with several targets scores the mean of those that count.
inline Scores classify(const at::Tensor& logits, const at::Tensor& targets, double label_smoothing = 0) {
  const at::Tensor rows = logits.reshape({-1, logits.size(-1)}).to(at::kFloat);
  const at::Tensor labels = targets.reshape(-1);
  return mean_over_targets(
      labels.view({logits.size(0), -1}),
      at::cross_entropy_loss(rows, labels, {}, at::Reduction::None, kIgnoredTarget, label_smoothing),
      rows.requires_grad() ? at::Tensor() : rows.argmax(1).eq(labels));
}

}  // namespace ringside::torch
