#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringside/dataset.hpp>
#include <ringside/device.hpp>
#include <ringside/loader.hpp>
#include <ringside/report.hpp>
#include <ringside/weights.hpp>

namespace ringside {

namespace detail {
class Replay;
}  // namespace detail

/// A trainable float32 tensor, row-major. The trainer owns its values and its gradient.
struct Parameter {
  std::string name;
  std::vector<std::size_t> shape;
};

/// What forward and backward take together.
struct Work {
  /// A multiply-add is two.
  double operations = 0;
  /// The least that they must read and write: each product's operands and result.
  double bytes = 0;
};

/// How a model computes on this rank, for the progress line and the report.
struct Execution {
  /// Its training passes run Ringside's fused layers.
  bool fused = false;
  /// Whether its float32 products may be rounded to TF32, if it knows.
  std::optional<bool> tf32{};
  /// cuDNN tries its algorithms on each new size of batch, which takes seconds.
  bool tunes = false;
  /// The most GPU memory that it has had at once, apart from what it got from `Device::allocate`.
  std::uint64_t peak_device_bytes = 0;
  /// Its products are in bf16.
  bool bf16 = false;
  /// For a model of text: how many tokens a loss weight of 1 stands for.
  double tokens_per_weight = 0;
  /// Its own settings that change the arithmetic, such as "dropout". A resume names any that differ, and takes one that
  /// a checkpoint lacks for 0.
  Metrics settings{};
};

/// What a model works on during one pass. All pointers are to device memory, and all work goes on `stream`; on the
/// CPU a model may instead synchronise that stream and compute at once. Parameters are numbered as in
/// `Model::parameters`, and their weights and gradients never move.
class Pass {
 public:
  [[nodiscard]] virtual Stream& stream() = 0;
  /// Never empty.
  [[nodiscard]] virtual const Batch& batch() const = 0;
  /// False in an evaluation, where no backward pass follows.
  [[nodiscard]] virtual bool training() const = 0;
  /// For dropout. It depends on the trainer's seed, the step, the rank and the part of the batch alone.
  [[nodiscard]] virtual std::uint64_t seed() const = 0;
  [[nodiscard]] virtual const float* weights(std::size_t parameter) const = 0;
  [[nodiscard]] virtual float* gradient(std::size_t parameter) = 0;
  /// Two floats for each sample, which `Model::forward` fills: its loss, then 1 if it was predicted rightly, else 0.
  /// Where the second is not known, it is NaN.
  [[nodiscard]] virtual float* scores() = 0;
  /// One float for each sample, which is 1 until the model writes it: how much it counts, such as its number of tokens
  /// or the share of its targets that are not ignored. Its scores and its part of the gradient must be multiplied by
  /// that. The trainer divides by the weights' sum over all ranks and parts, and so gets the weighted mean.
  [[nodiscard]] virtual float* loss_weights() { return nullptr; }
  /// In an evaluation: for each sample, a float for each of `Model::sums`, which is 0 until the model writes it.
  /// It is null in training.
  [[nodiscard]] virtual float* sums() { return nullptr; }
  /// False for a frozen parameter. Its gradient is ignored, so a model need neither work it out nor signal it.
  [[nodiscard]] virtual bool trains(std::size_t /*parameter*/) const { return true; }
  /// Says that all the work that writes this gradient is queued, so that its reduction can start. Another thread may
  /// call it while `Model::backward` waits. A parameter that no rank signals is left as it is in this step.
  virtual void gradient_ready(std::size_t parameter) = 0;
  /// Gradients with the same number are reduced together, so signalling one before the others gains nothing.
  [[nodiscard]] virtual std::size_t bucket(std::size_t parameter) const { return parameter; }

 protected:
  ~Pass() = default;
};

/// A model that a `Trainer` can train. `forward` and `backward` need not wait for the work that they queue.
/// The trainer calls it from its own caller's thread, and a `Pass` is valid only during the call that gets it.
class Model {
 public:
  virtual ~Model() = default;

  /// In the order of the forward pass, since gradients are reduced from last to first.
  [[nodiscard]] virtual std::vector<Parameter> parameters() const = 0;
  /// Writes a parameter's first values to host memory. Only rank 0 is asked.
  virtual void initialise(std::size_t parameter, std::span<float> values, std::uint64_t seed) const = 0;
  /// Checks the data and allocates for batches of up to `max_batch` samples. Called, with the device idle, before
  /// the first batch and whenever the data's form changes or its batches grow.
  virtual void prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) = 0;
  virtual void forward(Pass& pass) = 0;
  /// Overwrites each gradient with that of (the sum of this rank's losses) / `Batch::global_size`.
  virtual void backward(Pass& pass) = 0;

  /// Comes once the weights have their first values, and before the optimizer takes its memory. Only `weights`,
  /// `gradient`, `trains` and `bucket` may be called. The weights last for as long as `owner` has a copy.
  virtual void attach(Pass& /*pass*/, const std::shared_ptr<const Buffer>& /*owner*/) {}
  /// The weights and gradients of the passes so far are about to be freed. The device is idle.
  virtual void detach() {}

  /// Device tensors that are kept but not trained, such as BatchNorm's statistics. They must not move after the first
  /// `prepare`. Rank 0's go to all ranks at the start and before an evaluation, and into checkpoints.
  [[nodiscard]] virtual std::vector<NamedTensor> state() { return {}; }
  /// The names of what an evaluation adds up over all samples, such as the counts for F1. See `Pass::sums`.
  [[nodiscard]] virtual std::vector<std::string> sums() const { return {}; }
  /// What an evaluation reports, from one whose metrics are those sums. The names must be the same for any values, and
  /// have up to 64 letters, digits, '_', '-' and '.'.
  [[nodiscard]] virtual Metrics metrics(const Evaluation& summed) const { return summed.metrics; }
  [[nodiscard]] virtual WeightScheme weight_scheme() const { return {}; }
  /// For a batch of this many samples, after `prepare`. With it, the report has a roofline.
  [[nodiscard]] virtual std::optional<Work> work(std::size_t /*samples*/) const { return {}; }
  /// For the roofline's peak: queues one product of two `size` by `size` matrices in the model's own precision, on the
  /// compute stream. `memory` has room for three such matrices of that precision. False leaves it to Ringside's own,
  /// in float32.
  virtual bool multiply(void* /*memory*/, std::size_t /*size*/) { return false; }
  /// The form of images that it computes on fastest. Pass it on in `LoaderOptions::layout`.
  [[nodiscard]] virtual std::optional<InputLayout> input_layout() const { return {}; }
  /// How many different tokens it takes. Pass it on in `LoaderOptions::vocabulary`.
  [[nodiscard]] virtual std::optional<std::size_t> vocabulary() const { return {}; }
  [[nodiscard]] virtual Execution execution() const { return {}; }
  [[nodiscard]] virtual detail::Replay* replay() { return nullptr; }
};

}  // namespace ringside
