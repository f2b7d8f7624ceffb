#pragma once

#include <torch/csrc/autograd/engine.h>

#include <deque>
#include <map>
#include <mutex>

#include <ringside/torch/detail/bridge.hpp>

namespace ringside::torch {

struct DataParallelOptions {
  /// As in `TrainerOptions`.
  std::size_t bucket_bytes = kDefaultBucketBytes;
  DataType wire = DataType::kFloat32;
  /// Gives every rank rank 0's buffers after each backward pass that reduces.
  bool broadcast_buffers = true;
};

/// Keeps a module the same on every rank. While it lives, `backward()` leaves in each `grad` the mean over the ranks,
/// which is reduced while backward goes on. Use it from one thread. The context and the module must outlive it.
///
/// The constructor, `sum`, `finite`, `report` and every backward pass outside `no_sync` are collective. On a GPU, the
/// rank's compute stream is LibTorch's current stream for as long as this lives.
class DataParallel {
 public:
  /// Moves the module to the rank's device, and gives it rank 0's parameters and buffers. Load any saved
  /// ones first.
  DataParallel(Context& context, ::torch::nn::Module& module, const DataParallelOptions& options = {})
      : context_(context),
        module_(module),
        options_(options),
        stream_(context.device()),
        contents_(moved(module)),
        sync_(context, described(contents_.trained), options.bucket_bytes, options.wire) {
    detail::fit_threads(context);
    for (const auto* tensors : {&contents_.trained, &contents_.frozen, &contents_.buffers}) broadcast(*tensors);
    flags_ = at::from_blob(sync_.flags(), {std::ssize(contents_.trained)}, at::device(device()).dtype(at::kFloat));
    for (const auto& entry : contents_.trained) {
      const at::Tensor& parameter = entry.second;
      const std::size_t index = slots_.size();
      slots_.push_back({parameter,
                        at::from_blob(sync_.gradient(index), parameter.sizes(), parameter.strides(),
                                      parameter.options().requires_grad(false)),
                        parameter.register_hook([this, index](const at::Tensor& gradient) {
                          require_hooked(index);
                          return weighted(gradient);
                        })});
      hooks_.emplace_back(parameter, [this, index] { take_gradient(index); });
    }
  }
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  /// Gradients that are views become tensors of their own.
  ~DataParallel() {
    for (Slot& slot : slots_) {
      slot.parameter.remove_hook(slot.weighting);
      if (slot.is_adopted())
        slot.parameter.mutable_grad() = std::uncaught_exceptions() == 0 ? slot.view.clone() : at::Tensor();
    }
  }

  [[nodiscard]] at::Device device() const { return stream_.device(); }

  /// A batch's inputs and targets, with no copy: they last until the loader's next batch. The next backward pass is
  /// then weighted by this rank's share of the batch, so a mean loss gives the gradient of the mean over all ranks'
  /// samples. A rank whose share is empty must still run forward and backward. To keep one longer, or to use it on
  /// another stream, clone it: `record_stream` does nothing for memory that LibTorch did not allocate.
  [[nodiscard]] std::pair<at::Tensor, at::Tensor> tensors(const Batch& batch) {
    const Fields all = fields(batch);
    return {all["input"], all["target"]};
  }

  /// In place of `tensors`, for samples that have more fields.
  [[nodiscard]] Fields fields(const Batch& batch) {
    sync_.take(batch);
    weight_ = static_cast<double>(batch.size * context_.world_size()) / static_cast<double>(batch.global_size);
    detail::catch_up(context_.device());
    Fields all = detail::fields_of(batch, device());
    // To autograd that is a change in place, so a backward pass that would read another batch throws.
    ringside::detail::when_released(batch, [all] {
      for (const auto& [name, tensor] : all) {
        if (!tensor.is_inference()) ::torch::autograd::impl::bump_version(tensor);
      }
    });
    return all;
  }

  /// For accumulation: while the result lives, backward passes only add to this rank's gradients.
  [[nodiscard]] auto no_sync() {
    const auto restore = [before = std::exchange(reduces_, false)](DataParallel* self) { self->reduces_ = before; };
    return std::unique_ptr<DataParallel, decltype(restore)>(this, restore);
  }

  /// Each element's sum over the ranks, as a float64 tensor on the CPU: for counts and losses. Blocks.
  [[nodiscard]] at::Tensor sum(const at::Tensor& values) {
    const at::Tensor sums = values.detach().to(device(), at::kDouble, false, true).contiguous();
    context_.communicator().all_reduce(sums.data_ptr(), sums.numel(), DataType::kFloat64, Reduction::kSum,
                                       context_.device().compute());
    context_.device().compute().synchronize();
    return sums.cpu();
  }

  /// Whether every rank's float32 gradients were finite in the last backward pass. The answer is the same on all
  /// ranks, and a warning names those at fault. Blocks.
  [[nodiscard]] bool finite() { return sync_.finite(); }

  /// Each backward pass counts as a step, and your optimizer's time as `other`.
  [[nodiscard]] Report report() { return sync_.report(described(contents_.trained)); }

 private:
  struct Slot {
    [[nodiscard]] bool is_adopted() const { return parameter.grad().defined() && parameter.grad().is_alias_of(view); }

    at::Tensor parameter;
    at::Tensor view;
    unsigned weighting;
    /// In this backward pass, and since the last one that reduced.
    bool fired = false;
    bool used = false;
  };

  static std::vector<NamedTensor> described(const detail::NamedTensors& tensors) {
    std::vector<NamedTensor> all;
    for (const auto& [name, tensor] : tensors) all.push_back(detail::describe(name, tensor));
    return all;
  }

  ::torch::nn::Module& moved(::torch::nn::Module& module) const {
    module.to(device());
    return module;
  }

  /// One broadcast for each type.
  void broadcast(const detail::NamedTensors& tensors) {
    if (context_.world_size() == 1) return;
    std::map<at::ScalarType, std::vector<at::Tensor>> by_type;
    for (const auto& entry : tensors) by_type[entry.second.scalar_type()].push_back(entry.second.variable_data());
    for (const auto& [type, members] : by_type) {
      std::vector<at::Tensor> rows;
      for (const at::Tensor& member : members) rows.push_back(member.reshape(-1));
      const at::Tensor flat = at::cat(rows);
      context_.communicator().broadcast(flat.data_ptr(), flat.nbytes(), DataType::kUint8, 0,
                                        context_.device().compute());
      detail::catch_up(context_.device());
      for (std::int64_t first = 0; const at::Tensor& member : members) {
        member.copy_(flat.narrow(0, first, member.numel()).view(member.sizes()));
        first += member.numel();
      }
    }
  }

  void require_hooked(std::size_t index) const {
    if (hooks_[index].holds(slots_[index].parameter)) return;
    throw InputError(contents_.trained[index].first +
                     " was replaced, as by torch::load, after DataParallel was made: load it first");
  }

  /// An undefined tensor leaves the gradient as it is. The mean of no samples is not a number, so 0 is not a factor.
  [[nodiscard]] at::Tensor weighted(const at::Tensor& gradient) const {
    if (weight_ == 1 || !gradient.defined()) return {};
    return weight_ == 0 ? at::zeros_like(gradient) : gradient * weight_;
  }

  /// `zero_grad` may have unset the gradient, in which case autograd has made a new tensor.
  void adopt(std::size_t index) {
    Slot& slot = slots_[index];
    at::Tensor& gradient = slot.parameter.mutable_grad();
    if (!gradient.defined()) {
      slot.view.zero_();
    } else if (gradient.is_sparse()) {
      throw InputError(contents_.trained[index].first + " has a sparse gradient, which cannot be reduced");
    } else if (!slot.is_adopted()) {
      gradient = slot.view.copy_(gradient);
    }
  }

  void take_gradient(std::size_t index) {
    const std::lock_guard lock(mutex_);
    const detail::OnComputeStream stream(context_.device());
    if (!in_backward_) {
      in_backward_ = true;
      sync_.begin(reduces_);
      ::torch::autograd::Engine::get_default_engine().queue_callback([this] { finish(); });
    }
    adopt(index);
    slots_[index].fired = true;
    slots_[index].used = slots_[index].parameter.grad().defined();
    sync_.ready(index);
  }

  void finish() {
    const std::lock_guard lock(mutex_);
    const at::NoGradGuard no_grad;
    const detail::OnComputeStream stream(context_.device());
    in_backward_ = false;
    for (const auto& [name, parameter] : contents_.frozen) {
      if (parameter.requires_grad()) throw InputError(name + " was frozen when DataParallel was made: make a new one");
    }
    flags_.fill_(1);
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      Slot& slot = slots_[index];
      const bool fired = std::exchange(slot.fired, false);
      if (!reduces_) continue;
      if (!slot.used) {
        flags_[static_cast<std::int64_t>(index)].zero_();
        if (slot.parameter.requires_grad()) sync_.note_unused(index);
      }
      slot.used = false;
      if (fired) continue;
      adopt(index);
      sync_.ready(index);
    }
    sync_.finish();
    weight_ = 1;
    if (!reduces_) return;
    // A parameter that no rank used stays without a gradient, so that the optimizer leaves it alone.
    at::Tensor users;
    for (std::int64_t index = 0; Slot & slot : slots_) {
      if (!slot.parameter.grad().defined() && !users.defined()) users = flags_.cpu();
      if (!slot.parameter.grad().defined() && users[index].item<float>() > 0) slot.parameter.mutable_grad() = slot.view;
      ++index;
    }
    if (options_.broadcast_buffers) broadcast(detail::Contents(module_).buffers);
  }

  Context& context_;
  ::torch::nn::Module& module_;
  DataParallelOptions options_;
  detail::OnComputeStream stream_;
  detail::Contents contents_;
  ringside::detail::GradientSync sync_;
  at::Tensor flags_;
  std::vector<Slot> slots_;
  std::deque<detail::GradientHook> hooks_;
  std::mutex mutex_;
  double weight_ = 1;
  bool reduces_ = true;
  bool in_backward_ = false;
};

}  // namespace ringside::torch
