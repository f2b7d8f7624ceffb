// One translation unit for all the networks, since LibTorch's headers take half a minute to compile.

#include <malloc.h>

#include <climits>

#include "models/catalog.hpp"
#include "models/torch/gpt.hpp"
#include "models/torch/resnet.hpp"

namespace ringside {
namespace {

using networks::Layer;

class Network final : public torch::Model {
 public:
  /// `check` throws if the network cannot take such samples.
  Network(Context& context, const std::shared_ptr<Layer>& layers, bool bf16,
          std::function<void(const SampleSpec&)> check, std::function<Work(double)> work)
      : torch::Model(context, layers,
                     [layers](const at::Tensor& inputs, const at::Tensor& targets) {
                       return torch::classify((*layers)(inputs), targets);
                     },
                     {.bf16 = bf16}),
        check_(std::move(check)),
        work_(std::move(work)) {}

  void prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) override {
    check_(spec);
    torch::Model::prepare(device, spec, max_batch);
  }
  [[nodiscard]] std::optional<Work> work(std::size_t samples) const override {
    return work_(static_cast<double>(samples));
  }

 private:
  std::function<void(const SampleSpec&)> check_;
  std::function<Work(double)> work_;
};

/// 0 unless the samples are images with a class each.
std::int64_t channels_of(const SampleSpec& spec) {
  const auto& shape = spec.input.shape;
  if (!spec.classes || spec.target.elements() != 1 || (shape.size() != 2 && shape.size() != 3)) return 0;
  return static_cast<std::int64_t>(shape.size() == 2 ? 1 : spec.channels_last ? shape[2] : shape[0]);
}

std::unique_ptr<Model> resnet(const ModelRequest& request, Context& context) {
  const auto check = [name = request.name, own = request.spec](const SampleSpec& spec) {
    if (channels_of(spec) == 0) throw InputError(name + " needs images, with one class each");
    if (channels_of(spec) != channels_of(own) || spec.classes > own.classes)
      throw InputError(name + " was sized for other channels or fewer classes");
  };
  check(request.spec);
  const auto layers = std::make_shared<networks::ResNet>(request.name == "resnet50", channels_of(request.spec),
                                                         request.spec.classes.value_or(0));
  return std::make_unique<Network>(context, layers, request.precision == Precision::kBfloat16, check,
                                   [layers](double samples) { return layers->work(samples); });
}

std::unique_ptr<Model> gpt(const ModelRequest& request, Context& context) {
  constexpr std::size_t kVocabulary = 50'257;
  const std::size_t length = request.spec.input.elements();
  const auto vocabulary = static_cast<std::int64_t>(request.spec.classes.value_or(kVocabulary));
  const networks::GptShape shape =
      request.name == "gpt2" ? networks::GptShape{std::max<std::int64_t>(vocabulary, kVocabulary), 1024, 12, 12, 768}
                             : networks::GptShape{vocabulary, static_cast<std::int64_t>(length), 4, 4, 128};
  const auto check = [name = request.name, shape](const SampleSpec& spec) {
    if (spec.input != spec.target || spec.input.type != DataType::kInt64 || spec.input.shape.size() != 1)
      throw InputError(name + " needs tokens or text: pass --data");
    if (std::cmp_greater(spec.input.elements(), shape.context) ||
        std::cmp_greater(spec.classes.value_or(0), shape.vocabulary)) {
      throw InputError(name + " takes up to " + std::to_string(shape.context) + " tokens, from a vocabulary of " +
                       std::to_string(shape.vocabulary));
    }
  };
  check(request.spec);
  const auto layers = std::make_shared<networks::Gpt>(shape);
  return std::make_unique<Network>(context, layers, request.precision == Precision::kBfloat16, check, [layers, length](double samples) {
    return layers->work(samples, static_cast<double>(length));
  });
}

}  // namespace

void ringside_make_torch_model(const ModelRequest& request, Context& context, std::unique_ptr<Model>& model) {
  // Every step frees and allocates the same large tensors. Fresh pages for each would cost a fault per page.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  at::manual_seed(request.seed);
  model = request.name.starts_with("resnet") ? resnet(request, context) : gpt(request, context);
}

}  // namespace ringside
