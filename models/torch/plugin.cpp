// The entry to the built-in networks: it sizes one for the data, and chooses with the other ranks how it runs.

#include <malloc.h>

#include <climits>

#include "models/catalog.hpp"
#include "models/torch/gpt.hpp"
#include "models/torch/resnet.hpp"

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
  std::optional<InputLayout> layout{};
  bool convolves = false;
  std::optional<std::size_t> vocabulary{};
  /// The samples are [H, W, C] arrays, which the loader does not know to be images.
  bool permutes = false;
};

class BuiltInModel final : public torch::Model {
 public:
  BuiltInModel(Context& context, Family family, const Path& path)
      : torch::Model(context, family.network,
                     [network = family.network, permutes = family.permutes](const at::Tensor& inputs,
                                                                            const at::Tensor& targets) {
                       return network->score(permutes ? inputs.permute({0, 3, 1, 2}) : inputs, targets);
                     },
                     {.bf16 = path.precision == Precision::kBfloat16, .replay = path.replay}),
        family_(std::move(family)),
        path_(path) {}

  void prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) override {
    if (!spec.folded) family_.check(spec);  // Folding hides the channels, which the first layer then checks.
    torch::Model::prepare(device, spec, max_batch);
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
    return how;
  }

 private:
  Family family_;
  Path path_;
};

Path choose_path(const ModelRequest& request, Context& context) {
  const torch::detail::OnComputeStream stream(context.device());
  const bool on_gpu = stream.device().is_cuda();
  const std::string unfusable = request.precision == Precision::kBfloat16
                                    ? fused::obstacle(stream.device()).value_or("")
                                    : "fused layers compute in bf16";
  return {.precision = request.precision,
          .on_gpu = on_gpu,
          .replay = all_ranks_take(context, "--replay", request.replay, on_gpu ? "" : "replay needs a CUDA GPU"),
          .fused = all_ranks_take(context, "--fused", request.fused, unfusable)};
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

Family resnet(const ModelRequest& request, const Path& path) {
  const auto check = [name = request.name, own = request.spec](const SampleSpec& spec) {
    if (channels_of(spec) == 0) throw InputError(name + " needs images, with one class each");
    if (channels_of(spec) != channels_of(own) || spec.classes > own.classes)
      throw InputError(name + " was sized for other channels or fewer classes");
  };
  check(request.spec);
  return {.network = std::make_shared<networks::ResNet>(request.name == "resnet50", channels_of(request.spec),
                                                        request.spec.classes.value_or(0), path.fused),
          .check = check,
          .layout = layout_for_convolutions(path),
          .convolves = true,
          .permutes = is_array_with_channels_last(request.spec)};
}

Family gpt(const ModelRequest& request, const Path& path) {
  constexpr std::size_t kVocabulary = 50'257;
  const auto length = static_cast<std::int64_t>(request.spec.input.elements());
  const auto vocabulary = static_cast<std::int64_t>(request.spec.classes.value_or(kVocabulary));
  const networks::GptShape shape =
      request.name == "gpt2" ? networks::GptShape{std::max<std::int64_t>(vocabulary, kVocabulary), 1024, 12, 12, 768}
                             : networks::GptShape{vocabulary, length, 4, 4, 128};
  const auto check = [name = request.name, shape](const SampleSpec& spec) {
    if (spec.input != spec.target || spec.input.type != DataType::kInt64 || spec.input.shape.size() != 1)
      throw InputError(name + " needs tokens or text: pass --data, and --format tokens if that is one row of integers");
    if (std::cmp_greater(spec.input.elements(), shape.context) ||
        std::cmp_greater(spec.classes.value_or(0), shape.vocabulary)) {
      throw InputError(name + " takes up to " + std::to_string(shape.context) + " tokens, from a vocabulary of " +
                       std::to_string(shape.vocabulary));
    }
  };
  check(request.spec);
  return {
      .network = std::make_shared<networks::Gpt>(shape, path.fused), .check = check, .vocabulary = shape.vocabulary};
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

std::unique_ptr<Model> make_network(const ModelRequest& request, Context& context) {
  set_up_libtorch(request);
  const Path path = choose_path(request, context);
  Family family = request.name.starts_with("resnet") ? resnet(request, path) : gpt(request, path);
  return std::make_unique<BuiltInModel>(context, std::move(family), path);
}

}  // namespace

extern "C" const auto ringside_plugin = kTorchPlugin.entry(make_network);

}  // namespace ringside::models
