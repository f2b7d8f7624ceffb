#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include <ringside/torch/detail/replayer.hpp>

namespace ringside::torch {

struct ModelOptions {
  /// Scores under `Autocast`.
  bool bf16 = false;
  /// On a GPU, captures the training pass as CUDA graphs after a few steps, and replays those. The score function is
  /// then no longer called for full batches, so it must not branch on data, count its calls or read anything on the
  /// host that changes. It is called three more times, to make the capture and to prove it.
  bool replay = false;
  /// As `ringside::Model` has them. `Scores::sums` gives the values, and without `metrics` their sums are reported.
  std::vector<std::string> sums{};
  std::function<Metrics(const Evaluation& summed)> metrics{};
  WeightScheme weight_scheme{};
};

/// Lets a `Trainer` train a module, with its optimizers, checkpoints and reports. Training starts from the values of
/// rank 0's module, whose trainable parameters must be float32. From the first batch they are views of the trainer's
/// weights, and they get copies when the trainer goes. Buffers, and parameters that require no gradient, are the
/// model's state. A batch norm that the trainer's groups freeze uses its running statistics, and keeps them.
class Model : public ringside::Model {
 public:
  using Score = ScoreFunction;

  Model(Context& context, std::shared_ptr<::torch::nn::Module> module, Score score, const ModelOptions& options = {})
      : Model(context, std::move(module), detail::on_fields(std::move(score)), options) {}

  /// For samples with more fields than an input and a target.
  Model(Context& context, std::shared_ptr<::torch::nn::Module> module, FieldsScoreFunction score,
        const ModelOptions& options = {})
      : Model(context, std::move(module), std::move(score), options, detail::graphs_of(context.device())) {}

  Model(Context& context, std::shared_ptr<::torch::nn::Module> module, FieldsScoreFunction score,
        const ModelOptions& options, detail::MakeGraphs make_graphs)
      : device_(context.device()), options_(options), runner_(std::move(module), std::move(score), options.bf16) {
    detail::fit_threads(context);
    if (options.replay && make_graphs)
      replayer_ = std::make_unique<detail::Replayer>(device_, runner_, std::move(make_graphs));
  }

  [[nodiscard]] ::torch::nn::Module& module() const { return runner_.module(); }

  /// Copies a batch of the program's own to the device, for `Trainer::step` or a `BatchSource`. The result lasts until
  /// the next call. Booleans become bytes.
  [[nodiscard]] Tensors batch(const Fields& fields) {
    const detail::OnComputeStream stream(device_);
    Fields copies;
    Tensors described;
    for (const auto& [name, tensor] : fields) {
      at::Tensor source = tensor.detach();
      // A copy from pageable memory would wait for all the steps that are queued.
      if (source.is_cpu() && stream.device().is_cuda())
        source = at::empty(source.sizes(), source.options().pinned_memory(true)).copy_(source);
      copies.add(name, source.to(stream.device(), source.scalar_type(), true, true, at::MemoryFormat::Contiguous));
      described.push_back(detail::describe(name, copies[name]));
    }
    own_batch_ = std::move(copies);
    return described;
  }

  [[nodiscard]] std::vector<std::string> sums() const override { return options_.sums; }
  [[nodiscard]] Metrics metrics(const Evaluation& summed) const override {
    return options_.metrics ? options_.metrics(summed) : summed.metrics;
  }
  [[nodiscard]] WeightScheme weight_scheme() const override { return options_.weight_scheme; }

  [[nodiscard]] std::vector<Parameter> parameters() const override {
    std::vector<Parameter> all;
    for (const auto& [name, parameter] : runner_.contents().trained) {
      if (parameter.scalar_type() != at::kFloat) throw InputError(name + " is not float32, which a trainer needs");
      all.push_back({name, {parameter.sizes().begin(), parameter.sizes().end()}});
    }
    return all;
  }

  void initialise(std::size_t parameter, std::span<float> values, std::uint64_t /*seed*/) const override {
    const at::Tensor first = runner_.contents().trained[parameter].second.detach();
    at::from_blob(values.data(), first.sizes(), at::kFloat).copy_(first);
  }

  void prepare(Device& device, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {
    const detail::OnComputeStream stream(device);
    for (const auto* tensors : {&runner_.contents().frozen, &runner_.contents().buffers}) {
      for (const auto& entry : *tensors) entry.second.set_data(entry.second.to(stream.device()).contiguous());
    }
  }

  [[nodiscard]] std::vector<NamedTensor> state() override {
    std::vector<NamedTensor> all;
    for (const auto* tensors : {&runner_.contents().frozen, &runner_.contents().buffers}) {
      for (const auto& [name, tensor] : *tensors) all.push_back(detail::describe(name, tensor));
    }
    return all;
  }

  void forward(Pass& pass) override {
    detail::catch_up(device_);
    const detail::OnComputeStream stream(device_);
    if (!runner_.is_attached_to(pass)) {
      if (replayer_) replayer_->release();  // Graphs hold the addresses of another trainer's weights.
      runner_.attach(pass, stream.device());
    }
    at::manual_seed(pass.seed());  // A replay reads the generator's seed afresh.
    const Fields fields = detail::fields_of(pass.batch(), stream.device());
    std::optional<Scores> replayed;
    if (replayer_ && pass.training()) replayed = replayer_->forward(pass.batch(), fields);
    const Scores scores = replayed ? *replayed : runner_.forward(fields, pass.training());
    plain_losses_ = replayed ? at::Tensor() : scores.losses;

    const at::Tensor columns =
        detail::view_of(pass.scores(), {.shape = {2}}, pass.batch().size, stream.device()).fill_(NAN);
    columns.select(1, 0).copy_(scores.losses.detach());
    if (scores.right.defined()) columns.select(1, 1).copy_(scores.right.detach());
    if (!pass.training() && !options_.sums.empty()) write_sums(pass, scores.sums, stream.device());
    if (pass.loss_weights() == nullptr) return;
    const at::Tensor weights = detail::view_of(pass.loss_weights(), {}, pass.batch().size, stream.device());
    if (scores.weights.defined()) {
      weights.copy_(scores.weights);
    } else {
      weights.fill_(1);
    }
  }

  void backward(Pass& pass) override {
    const detail::OnComputeStream stream(device_);
    const auto signal = [&](const detail::Indices& ready) {
      for (const std::size_t index : ready) pass.gradient_ready(index);
    };
    if (plain_losses_.defined()) {
      signal(runner_.backward(std::exchange(plain_losses_, {}), pass.batch().global_size, signal));
    } else {
      replayer_->backward(pass.batch(), signal);
    }
  }

  void detach() override {
    const detail::OnComputeStream stream(device_);
    if (replayer_) replayer_->release();
    plain_losses_ = at::Tensor();
    runner_.detach();
  }

  bool multiply(void* memory, std::size_t size) override {
    detail::catch_up(device_);
    const detail::OnComputeStream stream(device_);
    const TensorSpec matrix{runner_.bf16() ? DataType::kBfloat16 : DataType::kFloat32, {size, size}};
    const at::Tensor matrices = detail::view_of(memory, matrix, 3, stream.device());
    at::Tensor product = matrices[0];
    at::mm_out(product, matrices[1], matrices[2]);
    return true;
  }

  [[nodiscard]] Execution execution() const override {
    return {.peak_device_bytes = detail::peak_bytes_of(device_), .bf16 = runner_.bf16()};
  }

  [[nodiscard]] ringside::detail::Replay* replay() override { return replayer_.get(); }

 private:
  void write_sums(Pass& pass, const std::vector<at::Tensor>& values, at::Device device) const {
    const std::size_t samples = pass.batch().size;
    const auto is_per_sample = [&](const at::Tensor& one) {
      return one.dim() == 1 && std::cmp_equal(one.size(0), samples);
    };
    if (values.size() != options_.sums.size() || !std::ranges::all_of(values, is_per_sample))
      throw InputError("Scores::sums needs a tensor for each of ModelOptions::sums, with one value for each sample");
    const at::Tensor columns = detail::view_of(pass.sums(), {.shape = {values.size()}}, samples, device);
    for (std::int64_t column = 0; const at::Tensor& one : values) columns.select(1, column++).copy_(one);
  }

  Device& device_;
  ModelOptions options_;
  detail::ModuleRunner runner_;
  std::unique_ptr<detail::Replayer> replayer_;
  /// Of the forward pass that awaits its backward pass, unless that was replayed.
  at::Tensor plain_losses_;
  Fields own_batch_;
};

}  // namespace ringside::torch
