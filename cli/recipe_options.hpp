#pragma once

#include <cstdint>
#include <optional>

#include <ringside/trainer.hpp>

#include "cli/options.hpp"

namespace ringside::cli {

/// The optimizer, its schedule and its parameter groups.
struct RecipeOptions {
  void add_to(CLI::App& app);
  /// Checks what no single option can.
  void check() const;

  [[nodiscard]] Optimizer optimizer() const;
  /// For a run of this many steps.
  [[nodiscard]] Schedule schedule_for(std::uint64_t steps, std::uint64_t steps_per_epoch) const;

  bool use_sgd = false;
  float learning_rate = 1e-3F;
  float momentum = 0.9F;
  std::optional<float> weight_decay;
  std::optional<float> beta1;
  std::optional<float> beta2;
  std::optional<float> epsilon;
  Schedule schedule;
  std::optional<double> warmup_epochs;
  float min_learning_rate = 0;
  std::vector<ParameterGroup> groups;
};

}  // namespace ringside::cli
