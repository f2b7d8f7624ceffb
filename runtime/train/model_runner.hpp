#pragma once

#include <map>
#include <optional>
#include <vector>

#include <ringside/trainer.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "runtime/train/parameters.hpp"
#include "runtime/train/reducer.hpp"

namespace ringside::train {

/// Calls a model's forward and backward passes. It is the `Pass` that the model sees.
/// A rank's share of a batch runs in one or more micro-batches, as `TrainerOptions::accumulation` says.
class ModelRunner final : private Pass {
 public:
  /// `evaluate` writes the sums of the losses, the right answers and the loss weights, and then the model's own.
  static constexpr std::size_t kUsualSums = 3;

  /// `reducer` is null if every parameter is frozen. All but `options` must outlive it.
  ModelRunner(detail::Rank& rank, Model& model, const Parameters& parameters, Reducer* reducer,
              const TrainerOptions& options);
  ModelRunner(const ModelRunner&) = delete;
  ModelRunner& operator=(const ModelRunner&) = delete;
  ~ModelRunner();

  [[nodiscard]] const Model& model() const { return model_; }
  /// The model's work for a rank's share of a batch.
  [[nodiscard]] std::optional<Work> work(std::size_t samples) const;

  [[nodiscard]] bool is_prepared_for(const detail::BatchInfo& info) const;
  /// Waits for the device, and gets the model ready for such batches, unless it is.
  void prepare(const detail::BatchInfo& info);

  /// Gives the model rank 0's state, and keeps this rank's own aside. Collective, and blocks.
  void borrow_state();
  /// Brings that back, if there is any, so that an evaluation leaves no trace in training.
  void return_state();

  /// It is 0 if this rank has no samples in the batch.
  [[nodiscard]] std::size_t micro_batches(const Batch& batch) const { return std::min(accumulation_, batch.size); }
  [[nodiscard]] Batch micro_batch(const Batch& batch, std::size_t index) const;

  /// Starts a training step, in which no parameter has a gradient yet.
  void begin_step(std::uint64_t step);
  void forward(const Batch& batch, std::size_t index);
  /// Follows `forward`. The reducer hears of each gradient as the model signals it.
  void backward();
  /// For each trained parameter, whether this step has given it a gradient on this rank.
  [[nodiscard]] const std::vector<bool>& has_gradient() const { return has_gradient_; }
  /// Writes this rank's sums of losses, correct answers and loss weights to `scalars`, which is on the device.
  void sum_scores(const Batch& batch, kernels::StepScalars* scalars);

  /// Runs forward over a whole batch outside training, and writes the sums over its sound samples to the device.
  void evaluate(const Batch& batch, float* sums);

 private:
  Stream& stream() override { return rank_.device.compute(); }
  [[nodiscard]] const Batch& batch() const override { return micro_batch_; }
  [[nodiscard]] bool training() const override { return training_; }
  [[nodiscard]] std::uint64_t seed() const override { return pass_seed_; }
  [[nodiscard]] const float* weights(std::size_t parameter) const override {
    return static_cast<const float*>(parameters_.at(parameter).data);
  }
  float* gradient(std::size_t parameter) override;
  float* scores() override { return scores_.data<float>() + 2 * micro_batch_.first; }
  float* loss_weights() override { return loss_weights_.data<float>() + micro_batch_.first; }
  float* sums() override { return training_ ? nullptr : sums_.data<float>() + own_sums_ * micro_batch_.first; }
  [[nodiscard]] bool trains(std::size_t parameter) const override {
    return parameters_.trained_number(parameter).has_value();
  }
  void gradient_ready(std::size_t parameter) override;
  [[nodiscard]] std::size_t bucket(std::size_t parameter) const override;

  [[nodiscard]] std::size_t first_sample_of(const Batch& batch, std::size_t index) const {
    return batch.size * index / micro_batches(batch);
  }

  detail::Rank& rank_;
  Model& model_;
  const Parameters& parameters_;
  Reducer* reducer_;
  std::uint64_t rank_seed_;
  std::size_t accumulation_;
  std::size_t own_sums_;
  Buffer scores_;
  Buffer loss_weights_;
  Buffer sums_;
  /// For a model that writes the gradients of frozen parameters all the same.
  std::map<std::size_t, Buffer> ignored_gradients_;
  /// This rank's own state, while the model has rank 0's.
  std::vector<Buffer> own_state_;
  bool has_borrowed_ = false;
  /// What the model has been prepared for.
  std::optional<SampleSpec> spec_;
  std::size_t max_batch_ = 0;

  std::uint64_t step_ = 0;
  std::vector<bool> has_gradient_;
  Batch micro_batch_;
  std::uint64_t pass_seed_ = 0;
  bool training_ = false;
  bool in_backward_ = false;
};

}  // namespace ringside::train
