#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <ringside/trainer.hpp>

#include "runtime/buckets.hpp"
#include "runtime/squares.hpp"

namespace ringside {

/// An optimizer with its state, its schedule and its clipping.
class Updater {
 public:
  /// Throws if a setting is out of range. With `measure`, each step finds the norm of the reduced gradient.
  /// The layout must outlive it.
  Updater(Device& device, const Optimizer& optimizer, const TrainerOptions& options, int world_size,
          const Layout& layout, bool measure);
  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;
  ~Updater();

  [[nodiscard]] bool measures() const { return measure_; }
  /// Steps count from 0.
  [[nodiscard]] double learning_rate(std::uint64_t step) const;
  /// Flat buffers laid out as the weights are, under PyTorch's names.
  [[nodiscard]] std::vector<std::pair<std::string, float*>> state() const;
  /// These are on the device. For each parameter, the applied steps in which it had no gradient.
  [[nodiscard]] kernels::Ledger* ledger() const {
    return reinterpret_cast<kernels::Ledger*>(scalars_.data<float>() + flag_floats_);
  }
  [[nodiscard]] std::uint64_t* steps_missed() const { return reinterpret_cast<std::uint64_t*>(ledger() + 2); }
  /// The number of ranks that the schedule scales the rate by.
  [[nodiscard]] int rate_ranks() const { return rate_ranks_; }
  /// Goes on from a checkpoint, whose rate stays as it was on any number of ranks.
  void restore(int rate_ranks, const std::vector<std::uint64_t>& steps_missed);

  /// Says which parameters this rank has a gradient for in this step, and returns all that is to be summed over the
  /// ranks.
  [[nodiscard]] std::span<float> totals(const std::vector<bool>& has_gradient, std::uint64_t step);
  /// Queues a step of `samples` samples on the compute stream, which those totals may cancel.
  void update(float* weights, const float* gradients, std::size_t samples, std::uint64_t step);
  /// Takes a finished step's ledger. It must do so before the next step but one.
  void retire(const kernels::Ledger& ledger, std::uint64_t step);

 private:
  void update_range(float* weights, const float* gradients, Slice range, const kernels::Ledger* plan, double rate);

  Device& device_;
  Stream& compute_;
  const Layout& layout_;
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
  /// A flag for each parameter that lacks a gradient, the ledger, a spare one, and then the steps missed.
  Buffer scalars_;
  Squares squares_;
  Buffer state_;
};

}  // namespace ringside
