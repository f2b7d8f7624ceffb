#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <ringside/trainer.hpp>

#include "runtime/squares.hpp"

namespace ringside {

/// An optimizer with its state, its schedule and its clipping.
class Updater {
 public:
  /// Throws if a setting is out of range. With `measure`, each step finds the norm of the reduced gradient.
  Updater(Device& device, const Optimizer& optimizer, const TrainerOptions& options, int world_size, std::size_t floats,
          bool measure);
  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;
  ~Updater();

  [[nodiscard]] bool measures() const { return measure_; }
  /// Steps count from 0.
  [[nodiscard]] double learning_rate(std::uint64_t step) const;
  /// Flat buffers laid out as the weights are, under PyTorch's names.
  [[nodiscard]] std::vector<std::pair<std::string, float*>> state() const;
  /// Queues a step on the compute stream, which the ledger's totals may cancel. The reducer has written them.
  void update(float* weights, const float* gradients, kernels::Ledger* ledger, std::uint64_t step);

 private:
  Stream& compute_;
  Optimizer optimizer_;
  Schedule schedule_;
  float clip_norm_;
  int world_size_;
  std::size_t floats_;
  bool measure_;
  Squares squares_;
  Buffer state_;
};

}  // namespace ringside
