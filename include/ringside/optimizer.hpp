#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

namespace ringside {

/// The arithmetic of `torch.optim.SGD`, without dampening or Nesterov momentum.
struct Sgd {
  float learning_rate = 1e-3F;
  float momentum = 0.0F;
  float weight_decay = 0.0F;
};

/// The arithmetic and the defaults of `torch.optim.AdamW`.
struct AdamW {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0.01F;
};

using Optimizer = std::variant<Sgd, AdamW>;

/// Changes how some parameters are trained. Where several groups match one, each setting comes from the last that has
/// it.
struct ParameterGroup {
  /// A parameter's name, the start of it up to a dot, or either with a shell's wildcards: "fc", "layer[1-3]", "*.bias".
  /// It is an error if it matches none.
  std::string pattern{};
  /// A frozen parameter has no gradient, no all-reduce and no optimizer state.
  std::optional<bool> frozen{};
  /// What the learning rate is multiplied by.
  std::optional<float> rate_factor{};
  /// In place of the optimizer's.
  std::optional<float> weight_decay{};
};

/// What the learning rate is multiplied by at each step: PyTorch's `LinearLR`, then `CosineAnnealingLR`, `StepLR` or
/// `LinearLR` again.
struct Schedule {
  enum class Scaling { kNone, kLinear, kSquareRoot };
  enum class Decay { kNone, kCosine, kStep, kLinear };

  /// With the number of ranks.
  Scaling scaling = Scaling::kNone;
  /// The first step has 1 / `warmup_steps` of the rate, and the last of these has all of it.
  std::uint64_t warmup_steps = 0;
  Decay decay = Decay::kNone;
  /// Counted after the warm-up: how long the cosine or the line takes to reach the floor, or how often the rate drops
  /// by `decay_factor`.
  std::uint64_t decay_steps = 0;
  double decay_factor = 0.1;
  /// The share of the full rate at which decay ends.
  double floor = 0;

  /// Steps count from 0.
  [[nodiscard]] double factor(std::uint64_t step, int world_size) const;
};

}  // namespace ringside
