#pragma once

// Forward and backward of a module whose weights and gradients are a trainer's.

#include <c10/core/AutogradState.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include <ringside/torch/detail/bridge.hpp>
#include <ringside/torch/scores.hpp>

namespace ringside::torch::detail {

/// Parameters, by their numbers.
using Indices = std::vector<std::size_t>;

inline FieldsScoreFunction on_fields(ScoreFunction score) {
  return [score = std::move(score)](const Fields& batch) {
    // The program has asked for a field, and would believe that the model uses it.
    for (const auto& [name, tensor] : batch) {
      if (name != "input" && name != "target" && !name.ends_with(".length"))
        throw InputError("the samples have the field '" + name + "', and the model takes only an input and a target");
    }
    return score(batch["input"], batch["target"]);
  };
}

/// Use it with the compute stream current. It makes the same calls whether or not they are being captured.
class ModuleRunner {
 public:
  using OnReady = std::function<void(const Indices&)>;

  ModuleRunner(std::shared_ptr<::torch::nn::Module> module, FieldsScoreFunction score, bool bf16)
      : module_(std::move(module)), score_(std::move(score)), bf16_(bf16), contents_(*module_) {}

  [[nodiscard]] ::torch::nn::Module& module() const { return *module_; }
  [[nodiscard]] const Contents& contents() const { return contents_; }
  [[nodiscard]] bool bf16() const { return bf16_; }
  /// A view of the trainer's buffer. It is undefined for a parameter that the trainer has frozen.
  [[nodiscard]] const at::Tensor& gradient(std::size_t index) const { return slots_[index].gradient; }

  [[nodiscard]] bool is_attached_to(Pass& pass) const {
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      if (slot.parameter.data_ptr() != pass.weights(index) || slot.gradient.defined() != pass.trains(index) ||
          (slot.gradient.defined() && slot.gradient.data_ptr() != pass.gradient(index)))
        return false;
    }
    return &pass == pass_;
  }

  /// Makes the module's parameters views of the trainer's weights.
  void attach(Pass& pass, at::Device device) {
    pass_ = &pass;
    hooks_.clear();
    slots_.clear();
    for (const auto& entry : contents_.trained) {
      const at::Tensor& parameter = entry.second;
      const std::size_t index = slots_.size();
      const auto view = [&](const float* data) {
        return at::from_blob(const_cast<float*>(data), parameter.sizes(), at::device(device).dtype(at::kFloat));
      };
      parameter.set_data(view(pass.weights(index)));
      parameter.set_requires_grad(pass.trains(index));
      slots_.push_back({parameter, pass.trains(index) ? view(pass.gradient(index)) : at::Tensor(), pass.bucket(index)});
      if (pass.trains(index)) hooks_.emplace_back(parameter, [this, index] { take_gradient(index); });
    }
    frozen_norms_ = find_frozen_norms();
  }

  /// Gives the parameters memory of their own again. What the trainer froze is not frozen for the module's next user.
  void detach() {
    hooks_.clear();
    for (const Slot& slot : std::exchange(slots_, {})) {
      slot.parameter.set_data(slot.parameter.detach().clone());
      slot.parameter.set_requires_grad(true);
    }
    pass_ = nullptr;
  }

  /// The scores come multiplied by their weights.
  [[nodiscard]] Scores forward(const Fields& batch, bool training) {
    const at::Tensor& inputs = batch["input"];
    module_->train(training);
    for (const auto& norm : frozen_norms_) norm->eval();
    const at::AutoGradMode grad_mode(training);
    std::optional<Autocast> autocast;
    if (bf16_) autocast.emplace(inputs.device());
    Scores scores = score_(batch);
    if (scores.losses.dim() != 1 || scores.losses.size(0) != inputs.size(0))
      throw InputError("a model must give one loss for each sample");
    if (!scores.weights.defined()) return scores;
    if (scores.weights.sizes() != scores.losses.sizes())
      throw InputError("a model must give one weight for each sample, or none");
    const at::Tensor weights = scores.weights.detach();
    return {scores.losses * weights, scores.right.defined() ? scores.right * weights : at::Tensor(), weights,
            scores.sums};
  }

  /// Writes the gradients of (the sum of `losses`) / `global_size` to the trainer's buffer. Each time that they
  /// complete one of its buckets, `on_ready` gets those written so far. The last of them are returned instead.
  [[nodiscard]] Indices backward(const at::Tensor& losses, std::size_t global_size, OnReady on_ready) {
    on_ready_ = std::move(on_ready);
    waiting_.clear();
    missing_.clear();
    for (const Slot& slot : slots_) {
      slot.parameter.mutable_grad().reset();
      if (slot.gradient.defined()) ++missing_[slot.bucket];
    }
    taken_ = 0;
    const at::AutoGradMode grad_mode(true);
    {
      const OnThisThread on_this_thread;
      // If only frozen parameters were used, the others count as unused.
      const at::Tensor loss = losses.sum() / static_cast<double>(global_size);
      if (loss.requires_grad() || hooks_.size() == slots_.size()) loss.backward();
    }
    taken_last_time_ = taken_;
    return collect();
  }

 private:
  struct Slot {
    at::Tensor parameter;
    at::Tensor gradient;
    std::size_t bucket;
  };

  /// Keeps backward off autograd's own threads. A capture must end on the thread where it began, and cuBLAS's handles
  /// and cuDNN's chosen algorithms, which plain passes make ready for it, belong to a thread.
  class OnThisThread {
   public:
    OnThisThread() { state().set_multithreading_enabled(false); }
    OnThisThread(const OnThisThread&) = delete;
    OnThisThread& operator=(const OnThisThread&) = delete;
    ~OnThisThread() { state().set_multithreading_enabled(before_); }

   private:
    static c10::AutogradState& state() { return c10::AutogradState::get_tls_state(); }

    bool before_ = state().get_multithreading_enabled();
  };

  /// The layers with running statistics, all of whose own parameters the trainer has frozen.
  [[nodiscard]] std::vector<std::shared_ptr<::torch::nn::Module>> find_frozen_norms() const {
    const auto is_frozen = [this](const at::Tensor& parameter) {
      return std::ranges::any_of(
          slots_, [&](const Slot& slot) { return slot.parameter.is_same(parameter) && !slot.gradient.defined(); });
    };
    std::vector<std::shared_ptr<::torch::nn::Module>> layers = module_->modules(false);
    std::erase_if(layers, [&](const auto& layer) {
      const std::vector<at::Tensor> own = layer->parameters(false);
      return !layer->named_buffers(false).contains("running_mean") || own.empty() ||
             !std::ranges::all_of(own, is_frozen);
    });
    return layers;
  }

  void take_gradient(std::size_t index) {
    if (!slots_[index].parameter.grad().defined()) return;
    waiting_.push_back(index);
    const bool completes_bucket = --missing_[slots_[index].bucket] == 0;
    // The last gradient is left to `backward`, or a capture would end with an empty graph.
    const bool is_last = ++taken_ == taken_last_time_;
    if (completes_bucket && !is_last) on_ready_(collect());
  }

  /// Moves the waiting gradients to the trainer's buffer in one launch, and frees LibTorch's copies.
  Indices collect() {
    const at::NoGradGuard no_grad;
    std::vector<at::Tensor> to;
    std::vector<at::Tensor> from;
    for (const std::size_t index : waiting_) {
      const at::Tensor fresh = std::exchange(slots_[index].parameter.mutable_grad(), {});
      if (!fresh.defined()) throw InputError(contents_.trained[index].first + " got two gradients in one pass");
      to.push_back(slots_[index].gradient);
      from.push_back(fresh.is_sparse() ? fresh.to_dense() : fresh);
    }
    if (!to.empty()) at::_foreach_copy_(to, from);
    return std::exchange(waiting_, {});
  }

  std::shared_ptr<::torch::nn::Module> module_;
  FieldsScoreFunction score_;
  bool bf16_;
  Contents contents_;
  const Pass* pass_ = nullptr;
  std::vector<Slot> slots_;
  std::deque<GradientHook> hooks_;
  std::vector<std::shared_ptr<::torch::nn::Module>> frozen_norms_;

  OnReady on_ready_;
  Indices waiting_;
  /// By bucket, the gradients that this pass has yet to make.
  std::map<std::size_t, std::size_t> missing_;
  std::size_t taken_ = 0;
  std::size_t taken_last_time_ = 0;
};

}  // namespace ringside::torch::detail
