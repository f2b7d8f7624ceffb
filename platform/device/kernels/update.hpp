#pragma once

// What turns gradients into new weights. Part of kernels.hpp.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "platform/base/number_formats.hpp"

namespace ringside::kernels {

/// The few numbers that steer a step. They stay on the device, so that the host never has to wait for them.
struct StepScalars {
  static constexpr std::size_t kSummed = 5;

  // Summed over the ranks.
  float loss;
  float correct;
  /// Of each rank's own gradient: finite unless one of those is not.
  float squares;
  /// Above 0 if some rank asks all of them to stop, as after a signal.
  float stop_requested;
  /// What the loss is divided by: the samples, less the share of their targets that is ignored.
  float weight;

  float own_squares;
  /// Of the reduced gradient, where that is measured.
  float reduced_squares;
  /// Above 0 if some parameter had no gradient on any rank.
  float unused;

  /// Steps that were not skipped.
  std::uint64_t applied;
  /// What the gradient is multiplied by, for ignored targets and for clipping; negative to skip the step.
  float gradient_scale;
  /// The learning rate over the first moment's bias correction, and one over the root of the second's.
  float step_size;
  float deviation_scale;

  [[nodiscard]] RINGSIDE_ELEMENT bool is_skipped() const { return gradient_scale < 0; }

  /// For a parameter's `step`-th update, from 1. SGD has betas of 0.
  RINGSIDE_ELEMENT void correct_bias(std::uint64_t step, double learning_rate, double beta1, double beta2) {
    step_size = static_cast<float>(learning_rate / (1 - pow(beta1, static_cast<double>(step))));
    deviation_scale = static_cast<float>(1 / sqrt(1 - pow(beta2, static_cast<double>(step))));
  }
};

/// Shares the values' squares among `lanes` sums, in a way that depends only on the sizes and the kind of device. The
/// CPU adds each to lane (its index modulo `lanes`), and a GPU gives each lane a block.
struct SumSquares {
  float* sums;
  const float* values;
  /// Above 0, unless `count` is 0.
  std::size_t lanes;
  std::size_t count;
  /// This many of the sums are added to, and the rest start from zero.
  std::size_t kept;

  [[nodiscard]] RINGSIDE_ELEMENT float earlier(std::size_t lane) const { return lane < kept ? sums[lane] : 0.0F; }
};

/// Between float32 and a 16-bit type.
struct Convert {
  float* wide;
  std::uint16_t* narrow;
  DataType type;
  bool widen;
  std::size_t count;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    if (type == DataType::kBfloat16) return convert_all<base::Bfloat16>(loop);
    convert_all<base::Float16>(loop);
  }

 private:
  template <class Format, class Loop>
  RINGSIDE_ELEMENT void convert_all(Loop loop) const {
    if (widen) {
      const auto load = [](float& to, std::uint16_t from) { to = Format::load(from); };
      loop(count, load, wide, static_cast<const std::uint16_t*>(narrow));
    } else {
      const auto round = [](float from, std::uint16_t& to) { to = Format::store(from); };
      loop(count, round, static_cast<const float*>(wide), narrow);
    }
  }
};

/// Decides whether a step is applied, and with what factors.
struct PlanStep {
  StepScalars* scalars;
  /// 0 for no clipping.
  float max_norm;
  double learning_rate;
  double beta1;
  double beta2;
  /// What the model has divided the gradient by, in place of `StepScalars::weight`.
  float samples = 0;

  RINGSIDE_ELEMENT void decide() const {
    constexpr float kLargest = 3.4e38F;
    scalars->gradient_scale = -1;
    scalars->unused = 0;
    if (!(scalars->squares < kLargest && scalars->reduced_squares < kLargest)) return;
    const float to_mean = scalars->weight > 0 ? samples / scalars->weight : 1;
    const float scale = max_norm / (sqrtf(scalars->reduced_squares) * to_mean + 1e-6F);
    scalars->gradient_scale = max_norm > 0 && scale < 1 ? scale * to_mean : to_mean;
    scalars->correct_bias(++scalars->applied, learning_rate, beta1, beta2);
  }
};

/// Follows `PlanStep`, for a parameter that does not get a gradient in every step. As in PyTorch, a step in which no
/// rank has one leaves it alone, and does not count in its bias correction.
struct PlanParameter {
  /// Stands in for `scalars` in this parameter's update.
  StepScalars* own;
  StepScalars* scalars;
  /// How many ranks had no gradient for it.
  const float* absent;
  std::uint64_t* steps_missed;
  float ranks;
  double learning_rate;
  double beta1;
  double beta2;

  RINGSIDE_ELEMENT void decide() const {
    *own = *scalars;
    if (scalars->is_skipped()) return;
    if (*absent < ranks) return own->correct_bias(scalars->applied - *steps_missed, learning_rate, beta1, beta2);
    own->gradient_scale = -1;
    scalars->unused = 1;
    ++*steps_missed;
  }
};

/// `velocity` starts at zero, which gives PyTorch's first step. It rounds where PyTorch's does, and so has its bits.
struct SgdStep {
  float* weights;
  float* velocity;
  const float* gradients;
  const StepScalars* scalars;
  float momentum;
  float weight_decay;
  std::size_t count;
  float rate_factor = 1;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    const StepScalars plan = *scalars;
    if (plan.is_skipped()) return;
    const auto update = [*this, plan](float& weight, float& direction, float gradient) {
      const float old_weight = weight;
      const float next = momentum * direction + fmaf(weight_decay, old_weight, gradient * plan.gradient_scale);
      direction = next;
      weight = fmaf(-plan.step_size * rate_factor, next, old_weight);
    };
    loop(count, update, weights, velocity, gradients);
  }
};

struct AdamWStep {
  float* weights;
  float* mean;
  float* variance;
  const float* gradients;
  const StepScalars* scalars;
  float beta1;
  float beta2;
  float epsilon;
  /// 1 - learning rate x weight decay.
  float decay;
  std::size_t count;
  float rate_factor = 1;

  template <class Loop>
  RINGSIDE_ELEMENT void for_each(Loop loop) const {
    const StepScalars plan = *scalars;
    if (plan.is_skipped()) return;
    const auto update = [*this, plan](float& weight, float& first_moment, float& second_moment, float unclipped) {
      const float gradient = unclipped * plan.gradient_scale;
      const float m = beta1 * first_moment + (1.0F - beta1) * gradient;
      const float v = beta2 * second_moment + (1.0F - beta2) * gradient * gradient;
      first_moment = m;
      second_moment = v;
      weight = weight * decay - plan.step_size * rate_factor * m / (sqrtf(v) * plan.deviation_scale + epsilon);
    };
    loop(count, update, weights, mean, variance, gradients);
  }
};

}  // namespace ringside::kernels
