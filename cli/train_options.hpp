#pragma once

#include <cstdint>
#include <optional>

#include <ringside/context.hpp>
#include <ringside/trainer.hpp>

#include "cli/data_options.hpp"
#include "models/catalog.hpp"

namespace ringside::cli {

/// Every option of `train`. `scale` takes them all too, and passes them on to its runs.
struct TrainOptions {
  static constexpr const char* kDefaultData = "/usr/share/datasets/fashion-mnist";
  static constexpr std::uint64_t kDefaultEpochs = 3;

  /// Adds them in groups of their own.
  void add_to(CLI::App& app);
  /// Checks what no single option can.
  void check() const;

  /// Its seed is also the model's and the trainer's.
  DataOptions data{.path = kDefaultData, .dataset = {}, .loading = {}};
  models::ModelRequest model{.name = "mlp", .spec = {}};
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> steps;
  bool evaluate = true;
  bool use_sgd = false;
  float learning_rate = 1e-3F;
  float momentum = 0.9F;
  std::optional<float> weight_decay;
  TrainerOptions trainer;
  ContextOptions context;
  CheckpointOptions saving;
  std::string save;
  bool as_json = false;
};

}  // namespace ringside::cli
