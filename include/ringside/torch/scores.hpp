#pragma once

#include <ATen/ATen.h>

#include <functional>

namespace ringside::torch {

/// One value for each sample. `right` may be left undefined.
struct Scores {
  at::Tensor losses;
  at::Tensor right{};
};

using ScoreFunction = std::function<Scores(const at::Tensor& inputs, const at::Tensor& targets)>;

/// Cross-entropy over the logits' last dimension. A sample with several targets scores their mean.
inline Scores classify(const at::Tensor& logits, const at::Tensor& targets) {
  const at::Tensor rows = logits.reshape({-1, logits.size(-1)}).to(at::kFloat);
  const at::Tensor labels = targets.reshape(-1);
  const auto by_sample = [&](const at::Tensor& values) { return values.view({logits.size(0), -1}).mean(1); };
  return {by_sample(at::cross_entropy_loss(rows, labels, {}, at::Reduction::None)),
          rows.requires_grad() ? at::Tensor() : by_sample(rows.argmax(1).eq(labels).to(at::kFloat))};
}

}  // namespace ringside::torch
