#pragma once

#include <optional>
#include <vector>

#include <ringside/trainer.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "runtime/train/reducer.hpp"

namespace ringside::train {

/// A model's parameters, as tensors without data.
std::vector<NamedTensor> parameters_of(const Model& model);

/// Gives every rank rank 0's values of these device tensors. Collective, and blocks.
void broadcast_tensors(detail::Rank& rank, const std::vector<NamedTensor>& tensors);

/// Owns a model's weights, and calls its forward and backward passes. It is the `Pass` that the model sees.
/// A rank's share of a batch runs in one or more micro-batches, as `TrainerOptions::accumulation` says.
class ModelRunner final : private Pass {
 public:
  /// Gives all ranks rank 0's first weights. Collective. All the references but `options` must outlive it.
  ModelRunner(detail::Rank& rank, Model& model, const collectives::Layout& layout, Reducer& reducer,
              const TrainerOptions& options);
  ModelRunner(const ModelRunner&) = delete;
  ModelRunner& operator=(const ModelRunner&) = delete;
  ~ModelRunner();

  [[nodiscard]] float* flat_weights() const { return weights_.data<float>(); }
  [[nodiscard]] const std::vector<NamedTensor>& parameters() const { return parameters_; }
  /// Throws if there is no such parameter.
  [[nodiscard]] collectives::Slice slice_of(std::size_t parameter) const;
  /// The model's work for a rank's share of a batch.
  [[nodiscard]] std::optional<Work> work(std::size_t samples) const;

  [[nodiscard]] bool is_prepared_for(const detail::BatchInfo& info) const;
  /// Gets the model ready for a loader's batches. The device must be idle.
  void prepare(const detail::BatchInfo& info);

  /// It is 0 if this rank has no samples in the batch.
  [[nodiscard]] std::size_t micro_batches(const Batch& batch) const { return std::min(accumulation_, batch.size); }
  [[nodiscard]] Batch micro_batch(const Batch& batch, std::size_t index) const;

  /// Starts a training step, in which no parameter has a gradient yet.
  void begin_step(std::uint64_t step);
  void forward(const Batch& batch, std::size_t index);
  /// Follows `forward`. The reducer hears of each gradient as the model signals it.
  void backward();
  /// For each parameter, whether this step has given it a gradient on this rank.
  [[nodiscard]] const std::vector<bool>& has_gradient() const { return has_gradient_; }
  /// Writes this rank's sums of losses, correct answers and loss weights to `scalars`, which is on the device.
  void sum_scores(const Batch& batch, kernels::StepScalars* scalars);

  /// Runs forward over a whole batch outside training, and sums the scores of its sound samples.
  void evaluate(const Batch& batch, kernels::StepScalars* scalars);

 private:
  Stream& stream() override { return device_.compute(); }
  [[nodiscard]] const Batch& batch() const override { return micro_batch_; }
  [[nodiscard]] bool training() const override { return training_; }
  [[nodiscard]] std::uint64_t seed() const override { return pass_seed_; }
  [[nodiscard]] const float* weights(std::size_t parameter) const override {
    return flat_weights() + slice_of(parameter).first;
  }
  float* gradient(std::size_t parameter) override { return reducer_.gradients() + slice_of(parameter).first; }
  float* scores() override { return scores_.data<float>() + 2 * first_sample_; }
  float* loss_weights() override { return loss_weights_.data<float>() + first_sample_; }
  void gradient_ready(std::size_t parameter) override;
  [[nodiscard]] std::size_t bucket(std::size_t parameter) const override { return layout_.bucket_of.at(parameter); }

  [[nodiscard]] std::size_t first_sample_of(const Batch& batch, std::size_t index) const {
    return batch.size * index / micro_batches(batch);
  }
  void select(const Batch& batch, std::size_t index);

  Device& device_;
  Model& model_;
  const collectives::Layout& layout_;
  Reducer& reducer_;
  std::uint64_t rank_seed_;
  std::size_t accumulation_;
  std::vector<NamedTensor> parameters_;
  Buffer weights_;
  Buffer scores_;
  Buffer loss_weights_;
  /// What the model has been prepared for.
  std::optional<SampleSpec> spec_;
  std::size_t max_batch_ = 0;

  std::uint64_t step_ = 0;
  std::vector<bool> has_gradient_;
  Batch micro_batch_;
  std::size_t first_sample_ = 0;
  std::uint64_t pass_seed_ = 0;
  bool training_ = false;
  bool in_backward_ = false;
};

}  // namespace ringside::train
