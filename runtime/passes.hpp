#pragma once

#include <optional>
#include <vector>

#include <ringside/trainer.hpp>

#include "runtime/reducer.hpp"

namespace ringside {

/// Owns a model's weights, and runs it over batches: in parts, if gradients are accumulated.
class Passes final : private Pass {
 public:
  /// Agrees on the model with the other ranks, and gives them all rank 0's first weights. Collective.
  Passes(detail::Job& job, Model& model, const TrainerOptions& options);
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;
  ~Passes();

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Reducer& reducer() { return reducer_; }
  [[nodiscard]] float* flat_weights() const { return weights_.data<float>(); }
  [[nodiscard]] const std::vector<NamedTensor>& parameters() const { return parameters_; }
  [[nodiscard]] Slice slice_of(std::size_t parameter) const;
  [[nodiscard]] bool fits(const detail::Delivery& delivery) const;
  [[nodiscard]] std::optional<Work> work() const;
  /// One that some step gave no gradient.
  [[nodiscard]] const NamedTensor* unused() const { return unused_; }

  /// This rank's share of a batch, as the model will get it.
  [[nodiscard]] std::vector<Batch> split(const Batch& batch) const;

  /// Gets the model ready for a loader's batches. The device must be idle.
  void prepare(const detail::Delivery& delivery);
  /// Both leave the sums of this rank's losses, right answers and loss weights in the ledger, which is on the device.
  void evaluate(const Batch& batch, kernels::Ledger* ledger);
  void train(const Batch& batch, StepMarks& marks, kernels::Ledger* ledger);
  /// For each parameter, whether the last `train` gave it a gradient on this rank.
  [[nodiscard]] const std::vector<bool>& has_gradient() const { return has_gradient_; }

 private:
  Stream& stream() override { return device_.compute(); }
  [[nodiscard]] const Batch& batch() const override { return part_; }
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

  [[nodiscard]] std::size_t parts_of(const Batch& batch) const;
  [[nodiscard]] std::size_t first_sample_of(const Batch& batch, std::size_t part) const;
  [[nodiscard]] Batch part_of(const Batch& batch, std::size_t part) const;
  void forward(const Batch& batch, std::size_t part);
  void sum_scores(const Batch& batch, kernels::Ledger* ledger);

  Device& device_;
  Model& model_;
  std::uint64_t seed_;
  std::size_t accumulation_;
  std::vector<NamedTensor> parameters_;
  Layout layout_;
  Buffer weights_;
  Buffer earlier_;
  Buffer scores_;
  Buffer loss_weights_;
  Reducer reducer_;

  std::optional<SampleSpec> spec_;
  std::size_t max_batch_ = 0;
  /// The most samples in a training batch. An evaluation's may be larger.
  std::size_t training_batch_ = 0;
  std::vector<bool> has_gradient_;
  Batch part_;
  std::size_t first_sample_ = 0;
  std::uint64_t pass_seed_ = 0;
  bool training_ = false;
  bool in_backward_ = false;
  const NamedTensor* unused_ = nullptr;
};

}  // namespace ringside
