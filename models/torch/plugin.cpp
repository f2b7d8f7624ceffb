// The entry to the built-in networks: it sizes one for the data, and chooses with the other ranks how it runs.

#include <malloc.h>

#include <climits>

#include "models/catalog.hpp"
#include "models/metrics.hpp"
#include "models/torch/fused/kernels/kernels.hpp"
#include "models/torch/gpt.hpp"
#include "models/torch/resnet.hpp"
#include "platform/base/text.hpp"

namespace ringside::models {
namespace {

/// How a network runs. `replay` and `fused` are the same on all ranks.
struct Path {
  Precision precision;
  bool on_gpu;
  bool replay;
  bool fused;
};

/// What differs between the ResNets and the GPTs.
struct Family {
  std::shared_ptr<networks::Network> network;
  /// Throws if the network cannot take such samples.
  std::function<void(const SampleSpec&)> check;
  /// What the network counts in an evaluation, and what is made of that.
  const char* sum;
  Metrics (*metrics)(const Evaluation&);
  Metrics settings{};
  std::optional<InputLayout> layout{};
  bool convolves = false;
  std::optional<std::size_t> vocabulary{};
  /// The samples are [H, W, C] arrays, which the loader does not know to be images.
  bool permutes = false;
};

class BuiltInModel final : public torch::Model {
 public:
  BuiltInModel(Context& context, Family family, const Path& path, const WeightScheme& scheme)
      : torch::Model(context, family.network,
                     [network = family.network, permutes = family.permutes](const at::Tensor& inputs,
                                                                            const at::Tensor& targets) {
                       return network->score(permutes ? inputs.permute({0, 3, 1, 2}) : inputs, targets);
                     },
                     {.bf16 = path.precision == Precision::kBfloat16,
                      .replay = path.replay,
                      .sums = {family.sum},
                      .metrics = family.metrics,
                      .weight_scheme = scheme}),
        family_(std::move(family)),
        path_(path) {}

  void prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) override {
    if (!spec.folded) family_.check(spec);  // Folding hides the channels, which the first layer then checks.
    torch::Model::prepare(device, spec, max_batch);
    length_ = spec.target.elements();
  }

  [[nodiscard]] std::optional<Work> work(std::size_t samples) const override {
    return family_.network->work(static_cast<double>(samples));
  }

  [[nodiscard]] std::optional<InputLayout> input_layout() const override { return family_.layout; }

  [[nodiscard]] std::optional<std::size_t> vocabulary() const override { return family_.vocabulary; }

  [[nodiscard]] Execution execution() const override {
    Execution how = torch::Model::execution();
    how.fused = path_.fused;
    how.tf32 = path_.on_gpu && path_.precision != Precision::kFloat32;
    how.tunes = path_.on_gpu && family_.convolves;
    how.tokens_per_weight = family_.vocabulary ? static_cast<double>(length_) : 0;
    how.settings = family_.settings;
    how.settings["label_smoothing"] = family_.network->label_smoothing;
    return how;
  }

 private:
  Family family_;
  Path path_;
  std::size_t length_ = 0;
};

/// Why the fused layers cannot take a GPT-2 of this shape. Empty if they can, or if there is none.
std::string obstacle_in(const networks::GptShape& shape) {
  namespace kernels = fused::kernels;
  if (shape.width % kernels::kPack != 0 || shape.inner_width % kernels::kPack != 0 ||
      shape.width > kernels::kWidestLayerNorm)
    return c10::str("fused layers need widths that are multiples of ", kernels::kPack, ", and up to ",
                    kernels::kWidestLayerNorm);
  return shape.epsilon == networks::GptShape::kUsualEpsilon ? "" : "fused layers need a layer_norm_epsilon of 1e-5";
}

Path choose_path(Context& context, const ModelRequest& request, const Blueprint& plan) {
  const torch::detail::OnComputeStream stream(context.device());
  const bool on_gpu = stream.device().is_cuda();
  const std::string unfusable = request.precision == Precision::kBfloat16
                                    ? fused::obstacle(stream.device()).value_or("")
                                    : "fused layers compute in bf16";
  Path path{.precision = request.precision,
            .on_gpu = on_gpu,
            .replay = all_ranks_take(context, "--replay", request.replay, on_gpu ? "" : "replay needs a CUDA GPU"),
            .fused = all_ranks_take(context, "--fused", request.fused, unfusable)};
  if (path.fused && !all_ranks_take(context, "--fused", request.fused, obstacle_in(plan.gpt))) {
    path.fused = false;
    warn(context, "training goes on with plain layers: " + obstacle_in(plan.gpt));
  }
  return path;
}

/// As a transform takes an array: an axis of up to 4 is the channels, and the first of them if both could be.
bool is_array_with_channels_last(const SampleSpec& spec) {
  const auto& shape = spec.input.shape;
  return !spec.channels_last && shape.size() == 3 && shape[0] > 4 && shape[2] <= 4;
}

/// 0 unless the samples are images with a class each.
std::int64_t channels_of(const SampleSpec& spec) {
  const auto& shape = spec.input.shape;
  if (!spec.classes || spec.target.elements() != 1 || (shape.size() != 2 && shape.size() != 3)) return 0;
  if (shape.size() == 2) return 1;
  return static_cast<std::int64_t>(spec.channels_last || is_array_with_channels_last(spec) ? shape[2] : shape[0]);
}

/// Tensor cores want channels last. Without them, in true fp32, cuDNN has no such preference.
std::optional<InputLayout> layout_for_convolutions(const Path& path) {
  if (path.precision == Precision::kBfloat16)
    return InputLayout{.type = DataType::kBfloat16, .channels_last = true, .folded = path.fused};
  if (path.precision == Precision::kTf32 && path.on_gpu) return InputLayout{.channels_last = true};
  return std::nullopt;
}

Family resnet(const ModelRequest& request, const Blueprint& plan, const Path& path) {
  const auto check = [name = plan.name, own = request.spec, classes = plan.classes](const SampleSpec& spec) {
    if (channels_of(spec) == 0) throw InputError(name + " needs images, with one class each");
    if (channels_of(spec) != channels_of(own) || spec.classes > classes)
      throw InputError(name + " was sized for other channels or fewer classes");
  };
  check(request.spec);
  const NamedTensor* stem = request.weights ? request.weights->find("conv1.weight") : nullptr;
  if (stem != nullptr && stem->spec.shape.size() == 4 &&
      std::cmp_not_equal(stem->spec.shape[1], channels_of(request.spec))) {
    throw InputError(c10::str("the weights take images of ", stem->spec.shape[1], " channels, and these have ",
                              channels_of(request.spec), ": add rgb or grey to --transform"));
  }
  return {.network = std::make_shared<networks::ResNet>(plan.name == "resnet50", channels_of(request.spec),
                                                        plan.classes, path.fused),
          .check = check,
          .sum = kTopFive,
          .metrics = classifier_metrics,
          .layout = layout_for_convolutions(path),
          .convolves = true,
          .permutes = is_array_with_channels_last(request.spec)};
}

Family gpt(const ModelRequest& request, const Blueprint& plan, const Path& path) {
  const networks::GptShape& shape = plan.gpt;
  const auto check = [name = plan.name, shape](const SampleSpec& spec) {
    if (spec.input != spec.target || spec.input.type != DataType::kInt64 || spec.input.shape.size() != 1)
      throw InputError(name + " needs tokens or text: pass --data, and --format tokens if that is one row of integers");
    if (std::cmp_greater(spec.input.elements(), shape.context) ||
        std::cmp_greater(spec.classes.value_or(0), shape.vocabulary)) {
      throw InputError(name + " takes up to " + std::to_string(shape.context) + " tokens, from a vocabulary of " +
                       std::to_string(shape.vocabulary) + ": see --sequence-length and --vocabulary");
    }
  };
  check(request.spec);
  return {
      .network = std::make_shared<networks::Gpt>(shape, path.fused),
      .check = check,
      .sum = kTokens,
      .metrics = language_metrics,
      .settings = {{"dropout", std::max({shape.embedding_dropout, shape.attention_dropout, shape.residual_dropout})}},
      .vocabulary = shape.vocabulary};
}

/// LibTorch's settings belong to the process. By default it allows TF32 in convolutions, and not in other products.
void set_up_libtorch(const ModelRequest& request) {
  // On the CPU every step frees and allocates the same large tensors. Fresh pages for each would cost a fault per page.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  const bool tf32 = request.precision != Precision::kFloat32;
  at::globalContext().setAllowTF32CuBLAS(tf32);
  at::globalContext().setAllowTF32CuDNN(tf32);
  at::globalContext().setBenchmarkCuDNN(true);
  at::manual_seed(request.seed);
}

std::unique_ptr<Model> make_network(Context& context, const ModelRequest& request, const Blueprint& plan) {
  set_up_libtorch(request);
  const Path path = choose_path(context, request, plan);
  Family family = plan.name.starts_with("resnet") ? resnet(request, plan, path) : gpt(request, plan, path);
  family.network->label_smoothing = base::as_written(request.label_smoothing);
  return std::make_unique<BuiltInModel>(context, std::move(family), path, plan.scheme);
}

}  // namespace

extern "C" const auto ringside_plugin = kTorchPlugin.entry(make_network);

}  // namespace ringside::models
