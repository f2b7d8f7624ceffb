#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ringside/trainer.hpp>

#include "collectives/planner/buckets.hpp"
#include "runtime/train/groups.hpp"
#include "runtime/train/squared_norm.hpp"

namespace ringside::train {

/// Turns reduced gradients into new weights. It owns the optimizer's state, and applies its schedule and its clipping.
/// All decisions that depend on the gradient are made on the device, so the host never waits for them.
class OptimizerStep {
 public:
  /// Throws if a setting is out of range. With `measure`, each step finds the norm of the reduced gradient.
  /// The layout, which is of the parameters that `treatments` does not freeze, must outlive it.
  OptimizerStep(Device& device, const Optimizer& optimizer, const TrainerOptions& options, int world_size,
                const collectives::Layout& layout, std::vector<Treatment> treatments, bool measure);
  OptimizerStep(const OptimizerStep&) = delete;
  OptimizerStep& operator=(const OptimizerStep&) = delete;
  ~OptimizerStep();

  [[nodiscard]] bool measures() const { return measure_; }
  /// Steps count from 1, here and below.
  [[nodiscard]] double learning_rate(std::uint64_t step) const;
  /// Flat buffers laid out as the weights are, under PyTorch's names.
  [[nodiscard]] std::vector<std::pair<std::string, float*>> state() const;
  /// These are on the device. For each parameter, the applied steps in which it had no gradient.
  [[nodiscard]] kernels::StepScalars* scalars() const {
    return reinterpret_cast<kernels::StepScalars*>(scalars_.data<float>() + flag_floats_);
  }
  [[nodiscard]] std::uint64_t* steps_missed() const { return reinterpret_cast<std::uint64_t*>(scalars() + 2); }
  /// The number of ranks that the schedule scales the rate by.
  [[nodiscard]] int rate_ranks() const { return rate_ranks_; }
  /// Goes on from a checkpoint, whose rate stays as it was on any number of ranks.
  void restore(int rate_ranks, const std::vector<std::uint64_t>& steps_missed);

  /// Says which parameters this rank has a gradient for in this step, and returns all that is to be summed over the
  /// ranks.
  [[nodiscard]] std::span<float> totals(const std::vector<bool>& has_gradient, std::uint64_t step);
  /// Queues the decision on a step of `samples` samples: what to multiply its gradient by, for ignored targets and for
  /// clipping, or to skip it because the gradient is not finite. The totals must have been summed.
  void clip(const float* gradients, std::size_t samples, std::uint64_t step);
  /// Queues the update of the weights that `clip` has decided on.
  void update(float* weights, const float* gradients, std::uint64_t step);
  /// Takes a finished step's scalars. It must do so before the next step but one.
  void retire(const kernels::StepScalars& scalars, std::uint64_t step);

 private:
  /// The betas are 0 for SGD.
  [[nodiscard]] std::pair<double, double> betas() const;
  /// For parameters [first, end), which have one treatment.
  void update_range(float* weights, const float* gradients, std::size_t first, std::size_t end,
                    const kernels::StepScalars* plan, double rate);

  Device& device_;
  Stream& compute_;
  const collectives::Layout& layout_;
  std::vector<Treatment> treatments_;
  Optimizer optimizer_;
  Schedule schedule_;
  float clip_norm_;
  int world_size_;
  int rate_ranks_;
  std::size_t floats_;
  bool measure_;
  /// For each parameter, the step from which it may be updated together with the others again. The host cannot know
  /// at once whether other ranks had a gradient that this one lacked, so the device decides for that parameter.
  std::vector<std::uint64_t> apart_until_;
  std::size_t flag_floats_;
  /// A flag for each parameter that lacks a gradient, the step's scalars, those of one parameter, and then the steps
  /// missed.
  Buffer scalars_;
  SquaredNorm squares_;
  Buffer state_;
};

}  // namespace ringside::train
