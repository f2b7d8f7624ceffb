#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringside/context.hpp>
#include <ringside/loader.hpp>
#include <ringside/model.hpp>
#include <ringside/optimizer.hpp>
#include <ringside/report.hpp>
#include <ringside/weights.hpp>

namespace ringside {

struct TrainerOptions {
  /// For the first weights, and for `Pass::seed`.
  std::uint64_t seed = 0;
  /// Gradients are reduced in buckets. The first closes at 1 MiB or at this size, whichever is less; each later one
  /// may be twice as large as the one before, up to this size. A parameter is never split.
  std::size_t bucket_bytes = kDefaultBucketBytes;
  Schedule schedule{};
  /// The most that the global norm of the reduced gradient may be; 0 for no clipping.
  float clip_norm = 0;
  /// Each rank runs its share of a batch in this many parts, and adds up their gradients.
  int accumulation = 1;
  /// What gradients travel as: float32, bfloat16 or float16. Weights stay float32.
  DataType wire = DataType::kFloat32;
  /// A step with a gradient that is not finite is never applied. All ranks then warn and go on, or else throw.
  /// They throw after 100 such steps in a row. `run` also fails if the last 10 steps, or all of them, were skipped.
  bool skip_non_finite = false;
  /// Where rank 0 appends each step's metrics, as JSON Lines and for TensorBoard.
  std::filesystem::path log_folder{};
  /// Where `Trainer::report` has rank 0 write a timeline of all ranks' latest steps, for Perfetto.
  std::filesystem::path trace_file{};
  std::vector<ParameterGroup> groups{};
};

struct CheckpointOptions {
  /// Only rank 0 uses it.
  std::filesystem::path folder{};
  /// A save starts at either interval, and 0 turns one off. If the last is still being written, one that is due by
  /// steps waits for it, and one that is due by time is put off.
  std::uint64_t every_steps = 0;
  std::chrono::duration<double> every = std::chrono::minutes(1);
  /// Each checkpoint stays until this many newer ones exist, whatever a later run is told. The best stays too.
  int keep = 3;
};

struct ValidationOptions {
  /// `step` validates after each step whose number is a multiple of this. With 0, only `validate` does.
  std::uint64_t every_steps = 0;
  /// Scores only the first batches, which are the same each time. 0 scores them all.
  std::uint64_t max_batches = 0;
  /// What the best weights are chosen by: "loss", "accuracy" or one of `Model::metrics`.
  std::string metric = "loss";
  /// It must be given for any metric but the loss, a perplexity or an accuracy.
  std::optional<bool> lower_is_better{};
  /// `should_stop` turns true after this many validations in a row without a better result, or with 0 never.
  std::uint64_t patience = 0;
};

/// Gives this rank's batch of a number, from 0, or no tensors once there are no more. Ranks may have different numbers
/// of batches. Each is used as `Trainer::step` uses one, before the next is asked for.
using BatchSource = std::function<Tensors(std::uint64_t number)>;

/// The steps that the device is known to have finished.
struct Progress {
  /// From the start of training, across resumes.
  std::uint64_t steps = 0;
  /// Of the last of them, over all ranks.
  double loss = 0;
  /// Without warm-up, once that is over.
  double samples_per_second = 0;
};

/// Data-parallel training of one model. Use it from one thread. All but `weights` and the const members are collective:
/// every rank calls them in the same order. The context and the model must outlive it.
class Trainer {
 public:
  Trainer(Context& context, Model& model, const Optimizer& optimizer, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  /// Waits for the queued steps, and for a checkpoint that is being written.
  ~Trainer();

  /// Gets the model ready for such batches, and takes no step. The first `step`, or a `resume` with a loader, does too.
  void prepare(Loader& loader);
  void prepare(const Tensors& example);
  /// Starts from rank 0's `weights`, unless a checkpoint has been resumed, and logs what became of their tensors. Only
  /// what the model's `weight_scheme` allows may differ. Call it once the model is ready, before the first step.
  LoadedWeights load_weights(const Weights& weights);
  /// Sets up validation, before `resume`. It moves the loader about, which must outlive the last validation.
  void validate_with(Loader& loader, const ValidationOptions& options);
  void validate_with(BatchSource source, const ValidationOptions& options);

  /// Loads the newest sound checkpoint if there is one, moves `loader` to where it was, and returns its step or 0.
  /// From then on `step` saves checkpoints. After SIGTERM or SIGUSR1 to any rank, it saves and throws `Interrupted`.
  /// Call it before the first step. The loader must outlive the last one.
  std::uint64_t resume(Loader& loader, const CheckpointOptions& options);
  /// The same for a program that makes its own batches, and finds its place in them by the step. Call `prepare` first.
  std::uint64_t resume(const CheckpointOptions& options);
  /// Saves a checkpoint now, and blocks until it is safe on disk. If that fails, every rank throws.
  void save();

  /// Queues forward, backward, all-reduce and the optimizer. It blocks only to stay within two steps of the device, or
  /// to validate, so a step's failure may be thrown by a later call.
  void step(const Batch& batch);
  /// Ranks may have different sizes and shapes, and a rank may have no samples. They tell each other, which takes a
  /// message. On a GPU, the tensors must be ready on the compute stream, and only later work there may change them. On
  /// the CPU, it returns once it is done with them.
  void step(const Tensors& batch);
  /// Blocks until the queued steps have finished, so that `progress` is of the last one. It is not collective.
  void wait();
  /// Scores one whole epoch of `loader`, counting each sample once and leaving out those that are damaged. Blocks.
  /// After `resume`, a signal makes it save and throw `Interrupted`.
  Evaluation evaluate(Loader& loader);
  /// The model must be ready.
  Evaluation evaluate(const BatchSource& source);
  /// Validates now, unless this step has been, and keeps the weights if they are the best so far.
  Evaluation validate();
  /// As `Report::evaluations`.
  [[nodiscard]] const std::vector<Evaluation>& evaluations() const;
  /// Whether `ValidationOptions::patience` has run out. It is the same on every rank.
  [[nodiscard]] bool should_stop() const;
  /// Has rank 0 write model.safetensors, config.json and any companions, with the best weights, or without validation
  /// the latest. It replaces only an earlier export. Returns the weights' step.
  std::uint64_t export_weights(const std::filesystem::path& folder);
  /// Waits for the queued steps, and gathers every rank's figures.
  [[nodiscard]] Report report();
  /// Does not block.
  [[nodiscard]] Progress progress() const;
  /// Waits for the queued steps, and copies a parameter to the host.
  [[nodiscard]] std::vector<float> weights(std::size_t parameter);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

struct TimedEvaluation {
  Evaluation result{};
  /// On this rank, without loading the weights.
  double seconds = 0;
};

/// Scores one epoch of `loader` with rank 0's `weights`, which must fit the whole model. It sets no memory aside for
/// training. Collective, and blocks.
TimedEvaluation evaluate(Context& context, Model& model, const Weights& weights, Loader& loader);

}  // namespace ringside
