#pragma once

#include "models/torch/fused/fused.hpp"
#include "models/torch/layers.hpp"

namespace ringside::networks {

/// A whole network, whose `operator()` gives logits. Its tensors, their names and their first values are the same
/// whether or not it is fused.
class Network : public Layer {
 public:
  /// `fused` needs a device for which `fused::obstacle` finds nothing.
  explicit Network(bool fused) : fused_(fused) {}

  /// A fused network trains on fused layers, in bf16. Evaluation takes LibTorch's own, and gives the accuracy too.
  torch::Scores score(const Tensor& inputs, const Tensor& targets) {
    if (!is_training()) return score_outside_training(inputs, targets);
    if (!fused_) return torch::classify((*this)(inputs), targets, label_smoothing);
    const torch::Autocast autocast(inputs.device());
    return score_fused(inputs, targets);
  }

  /// Of a forward and a backward pass, over samples like the latest.
  [[nodiscard]] virtual Work work(double samples) const = 0;

  /// It applies only in training.
  double label_smoothing = 0;

 private:
  torch::Scores score_outside_training(const Tensor& inputs, const Tensor& targets) {
    const Tensor logits = (*this)(inputs);
    torch::Scores scores = torch::classify(logits, targets);
    scores.sums = {count(logits, targets)};
    return scores;
  }

  /// For each sample, what the network's metrics are summed from.
  [[nodiscard]] virtual Tensor count(const Tensor& logits, const Tensor& targets) const = 0;
  virtual torch::Scores score_fused(const Tensor& inputs, const Tensor& targets) = 0;

  bool fused_;
};

}  // namespace ringside::networks
