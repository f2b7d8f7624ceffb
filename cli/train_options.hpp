#pragma once

#include <cstdint>
#include <optional>

#include <ringside/context.hpp>
#include <ringside/trainer.hpp>

#include "cli/data_options.hpp"
#include "cli/model_options.hpp"
#include "cli/recipe_options.hpp"

namespace ringside::cli {

/// Every option of `train`. `scale` takes them all too, and passes them on to its runs.
struct TrainOptions {
  static constexpr const char* kDefaultData = "/usr/share/datasets/fashion-mnist";
  static constexpr std::uint64_t kDefaultEpochs = 3;

  /// Adds them in groups of their own.
  void add_to(CLI::App& app);
  /// Checks what no single option can.
  void check() const;
  [[nodiscard]] bool validates() const { return validate_every_epoch || validation.every_steps != 0; }

  /// Its seed is also the model's and the trainer's.
  DataOptions data{.path = kDefaultData, .dataset = {}, .loading = {}};
  ModelOptions model;
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> steps;
  bool evaluate = true;
  /// Its `every_steps` is not yet set if it is to be an epoch's.
  ValidationOptions validation;
  bool validate_every_epoch = false;
  RecipeOptions recipe;
  TrainerOptions trainer;
  ContextOptions context;
  CheckpointOptions saving;
  std::string export_folder;
  std::string save;
  bool as_json = false;
  bool quiet = false;
};

}  // namespace ringside::cli
