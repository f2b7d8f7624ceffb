#pragma once

#include <deque>
#include <optional>

#include <ringside/trainer.hpp>

#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "runtime/report/metrics_log.hpp"
#include "runtime/report/roofline.hpp"
#include "runtime/train/checkpoint/checkpointer.hpp"
#include "runtime/train/divergence_guard.hpp"
#include "runtime/train/evaluator.hpp"
#include "runtime/train/loader_check.hpp"
#include "runtime/train/model_runner.hpp"
#include "runtime/train/optimizer_step.hpp"
#include "runtime/train/own_batches.hpp"
#include "runtime/train/reducer.hpp"
#include "runtime/train/replay_control.hpp"
#include "runtime/train/step_queue.hpp"
#include "runtime/train/validation_history.hpp"
#include "runtime/train/weights/config.hpp"

namespace ringside {

/// The parts of a trainer. step.cpp has the training step, and validation.cpp evaluations and the best weights.
/// trainer.cpp has the rest of what happens between steps.
class [[gnu::visibility("hidden")]] Trainer::Impl {
 public:
  Impl(detail::Rank & rank, Model & model, const Optimizer& optimizer, const TrainerOptions& options);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  void prepare(Loader & loader);
  void prepare(const Tensors& example);
  LoadedWeights load_weights(const Weights& weights);
  void validate_with(Loader & loader, const ValidationOptions& options);
  void validate_with(BatchSource source, const ValidationOptions& options);
  /// `loader` is null for a program's own batches.
  std::uint64_t resume(Loader * loader, const CheckpointOptions& options);
  void save();
  void step(const Batch& batch);
  void step(const Tensors& batch);
  void wait();
  Evaluation evaluate(Loader & loader);
  Evaluation evaluate(const BatchSource& source);
  Evaluation validate();
  [[nodiscard]] const train::ValidationHistory& history() const { return history_; }
  std::uint64_t export_weights(const std::filesystem::path& folder);
  Report report();
  [[nodiscard]] Progress progress() const;
  std::vector<float> weights(std::size_t parameter);

 private:
  /// Waits for the oldest step, and hands its results to the parts that keep them.
  void retire_oldest();
  /// Acts on what the steps up to `last` have brought to light, which is the same on every rank. Collective.
  void handle_incidents(std::uint64_t last, bool may_stop);

  /// Prepares the model to train on a batch, and has the ranks agree on its loader, if either is new. Collective.
  void prepare_for(const Batch& batch);
  void require_prepared(const char* call) const;
  /// Waits for every step. The time until the next one is not counted.
  void pause();
  /// Pauses, and acts on all that the steps have brought to light. Collective.
  void drain();
  /// Saves and throws `Interrupted` if any rank has caught a signal. Collective.
  void stop_if_signalled();
  void check_own_outputs(const std::vector<base::NamedPath>& inputs) const;
  /// Every setting that changes the arithmetic, for a resume to compare.
  [[nodiscard]] nlohmann::json arithmetic() const;

  /// Pauses training for an evaluation, which `run` carries out. Collective, as are the next two.
  Evaluation score(const std::function<Evaluation(train::Evaluator&)>& run);
  Evaluation score(Loader & loader, std::uint64_t batches);
  Evaluation score(const BatchSource& source, std::uint64_t max_batches);
  void choose_validation(const ValidationOptions& options, const std::string& data);
  /// Adds a result to the history, and keeps the weights if they are the best.
  void record(const Evaluation& result);
  /// Takes up the history in a checkpoint, and validates if that was cut short. Collective.
  void resume_validation(const nlohmann::json& saved);
  /// The parameters and the model's state.
  [[nodiscard]] std::vector<NamedTensor> all_tensors() const;
  /// Rank 0's part of `export_weights`.
  void write_export(const std::filesystem::path& folder, std::uint64_t step);

  detail::Rank& rank_;
  Model& model_;
  TrainerOptions options_;
  nlohmann::json settings_;
  std::vector<train::Treatment> treatments_;
  collectives::Layout layout_;
  report::StepRecorder recorder_;
  train::Reducer reducer_;
  train::Parameters parameters_;
  train::ModelRunner runner_;
  train::ReplayControl replay_;
  train::OptimizerStep optimizer_;
  train::StepQueue queue_;
  train::LoaderCheck training_loader_;
  train::OwnBatches own_batches_;
  /// Of the training data, once the model has been prepared for it.
  std::optional<train::DataTraits> data_;
  train::DivergenceGuard divergence_;
  /// Only rank 0 has one.
  std::optional<report::MetricsLog> metrics_;

  /// These are set by `resume`.
  std::filesystem::path checkpoint_folder_;
  std::optional<train::Checkpointer> checkpointer_;
  Loader* loader_ = nullptr;
  train::SavedProgress saved_progress_;
  /// The finished steps in which some rank had caught a signal or had failed to save.
  std::deque<std::uint64_t> stop_requests_;
  bool interrupted_ = false;
  bool resumed_ = false;
  /// `load_weights` has left the head with its first values.
  bool head_replaced_ = false;

  train::ValidationHistory history_;
  /// Scores the validation set. It is empty until `validate_with`.
  std::function<Evaluation()> validation_;
  bool validates_whole_set_ = false;
  /// Rank 0's copy of the best weights by their names, unless a checkpoint has them.
  std::map<std::string, std::vector<std::byte>> best_weights_;

  /// The most samples in a training batch on this rank. An evaluation's may be larger.
  std::size_t training_batch_ = 0;
  /// A parameter that some step gave no gradient.
  std::optional<std::size_t> unused_;
  std::optional<Evaluation> evaluation_;
  std::optional<report::Roof> roof_;
};

}  // namespace ringside
