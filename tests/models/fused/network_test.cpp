// Whole networks: fused on the device under test, against plain in fp32 on the CPU.

#include <map>
#include <numbers>

#include "models/torch/gpt.hpp"
#include "models/torch/resnet.hpp"
#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using networks::Gpt;
using networks::GptShape;
using networks::Network;
using networks::ResNet;
using FusedNetwork = Seeded;

constexpr std::int64_t kClasses = 7;

/// A fresh ResNet magnifies rounding, since each ReLU that tips changes a gradient outright. So this keeps a channel
/// well on one side of 0, two in three above it and the rest below, and makes each branch small beside its shortcut.
void settle(ResNet& network) {
  const at::NoGradGuard no_grad;
  for (const auto& module : network.modules(false)) {
    const auto* norm = dynamic_cast<const networks::BatchNorm*>(module.get());
    if (norm == nullptr) continue;
    norm->weight.uniform_(0.18, 0.22);
    norm->bias.fill_(1).masked_fill_(at::arange(norm->bias.numel()) % 3 == 0, -1);
  }
  for (const auto& block : network.blocks) {
    for (const Tensor& parameter : block->stages.back().norm->parameters()) parameter.mul_(0.2);
  }
}

/// Fresh biases are all 0 and fresh layer norms all alike, which would hide a mix-up.
void vary_vectors(Gpt& network) {
  const at::NoGradGuard no_grad;
  for (const Tensor& parameter : network.parameters()) {
    if (parameter.dim() == 1) parameter.add_(at::randn_like(parameter), 0.1);
  }
}

struct Pair {
  std::shared_ptr<Network> plain;
  std::shared_ptr<Network> fused;
};

template <class Type, class... Arguments>
Pair pair_of(void (*prepare)(Type&), Arguments... arguments) {
  const auto make = [&](bool fused) {
    at::manual_seed(2);
    auto network = std::make_shared<Type>(arguments..., fused);
    prepare(*network);
    if (fused) network->to(fused_device());
    return network;
  };
  return {make(false), make(true)};
}

Tensor losses_of(Network& network, const Tensor& inputs, const Tensor& targets) {
  const at::Device device = network.parameters().front().device();
  return network.score(inputs.to(device), targets.to(device)).losses;
}

/// Takes a step of SGD, and returns the gradients by layer. A bias alone may have no gradient but rounding.
std::map<std::string, Tensor> descend(Network& network, const Tensor& losses, double rate) {
  losses.mean().backward();
  const at::NoGradGuard no_grad;
  std::map<std::string, Tensor> layers;
  for (const auto& item : network.named_parameters()) {
    const Tensor gradient = std::move(item.value().mutable_grad());
    item.value().sub_(gradient, rate);
    Tensor& layer = layers[item.key().substr(0, item.key().rfind('.'))];
    layer = layer.defined() ? at::cat({layer, gradient.flatten()}) : gradient.flatten();
  }
  return layers;
}

void compare_buffers(const Pair& pair, double tolerance) {
  const auto fused = pair.fused->named_buffers();
  for (const auto& item : pair.plain->named_buffers()) {
    if (item.value().is_floating_point()) {
      EXPECT_LT(relative_error(fused[item.key()], item.value()), tolerance) << item.key();
    } else {
      EXPECT_EQ(fused[item.key()].item<std::int64_t>(), item.value().item<std::int64_t>()) << item.key();
    }
  }
}

struct Training {
  double rate;
  double loss_error;
  double gradient_error;
};

void compare_two_steps(const Pair& pair, const Tensor& inputs, const Tensor& targets, const Training& training) {
  std::vector<Tensor> history;
  for (int step = 1; step <= 2; ++step) {
    SCOPED_TRACE(c10::str("step ", step));
    const Tensor exact = losses_of(*pair.plain, inputs, targets);
    const Tensor found = losses_of(*pair.fused, inputs, targets);
    EXPECT_LT(relative_error(found, exact), training.loss_error);
    EXPECT_GT(relative_error(found, exact), 0) << "the fused network took the plain path";
    history.push_back(exact.detach());
    const auto gradients = descend(*pair.fused, found, training.rate);
    double worst = 0;
    for (const auto& [name, gradient] : descend(*pair.plain, exact, training.rate)) {
      const double error = relative_error(gradients.at(name), gradient);
      EXPECT_LT(error, training.gradient_error) << name;
      worst = std::max(worst, error);
    }
    testing::Test::RecordProperty(c10::str("worst_gradient_error_", step), c10::str(worst));
  }
  EXPECT_GT(relative_error(history[1], history[0]), 3 * training.loss_error) << "the first step changed too little";
  compare_buffers(pair, 0.02);
  EXPECT_GT(pair.plain->work(3).operations, 0);
  EXPECT_EQ(pair.fused->work(3).operations, pair.plain->work(3).operations);
  EXPECT_EQ(pair.fused->work(3).bytes, pair.plain->work(3).bytes);
}

Tensor labels(std::int64_t samples) { return at::randperm(kClasses, at::kLong).slice(0, 0, samples); }

/// Each has its own colour, so that they still differ after the last pooling.
Tensor pictures(const Sizes& sizes) {
  return (at::randn(sizes) + 2 * at::randn({sizes[0], sizes[1], 1, 1})).to(at::kBFloat16);
}

TEST_F(FusedNetwork, ResNet18TrainsAsThePlainOneDoes) {
  const Pair pair = pair_of(settle, false, 3, kClasses);
  compare_two_steps(pair, pictures({3, 3, 37, 34}), labels(3),
                    {.rate = 2e-3, .loss_error = 0.005, .gradient_error = 0.25});
}

TEST_F(FusedNetwork, ResNet50TrainsAsThePlainOneDoes) {
  const Pair pair = pair_of(settle, true, 3, kClasses);
  compare_two_steps(pair, pictures({3, 3, 33, 34}), labels(3),
                    {.rate = 5e-4, .loss_error = 0.005, .gradient_error = 0.25});
}

TEST_F(FusedNetwork, TheTinyGptTrainsAsThePlainOneDoes) {
  const Pair pair = pair_of(vary_vectors, GptShape{259, 16, 4, 4, 128});
  const Tensor targets = at::randint(259, {3, 13}, at::kLong);
  targets[1][4] = -100;
  compare_two_steps(pair, at::randint(259, {3, 13}, at::kLong), targets,
                    {.rate = 0.05, .loss_error = 0.002, .gradient_error = 0.02});
}

TEST_F(FusedNetwork, AGptOfWidth768TrainsAsThePlainOneDoes) {
  const Pair pair = pair_of(vary_vectors, GptShape{1001, 1024, 2, 12, 768});
  compare_two_steps(pair, at::randint(1001, {2, 7}, at::kLong), at::randint(1001, {2, 7}, at::kLong),
                    {.rate = 0.005, .loss_error = 0.002, .gradient_error = 0.02});
}

TEST_F(FusedNetwork, ASampleThatShrinksToOnePixelLeavesThoseStatisticsAlone) {
  const Pair pair = pair_of(settle, false, 1, kClasses);
  const Tensor bytes = at::randint(256, {1, 28, 28}, at::kByte);
  const Tensor label = labels(1);
  EXPECT_LT(relative_error(losses_of(*pair.fused, bytes, label), losses_of(*pair.plain, bytes, label)), 0.02);
  compare_buffers(pair, 0.02);
  EXPECT_EQ(pair.fused->named_buffers()["layer3.1.bn2.num_batches_tracked"].item<std::int64_t>(), 1);
  EXPECT_EQ(pair.fused->named_buffers()["layer4.0.bn1.num_batches_tracked"].item<std::int64_t>(), 0);
}

/// Folds pixel by pixel, as the loader does.
Tensor folded_by_hand(const Tensor& images) {
  const std::int64_t channels = images.size(1);
  const Tensor folded = at::zeros(
      {images.size(0), (images.size(2) + 1) / 2 + 3, (images.size(3) + 1) / 2 + 3, (channels + 1) / 2 * 8}, at::kFloat);
  const Tensor wide = images.to(at::kFloat);
  const auto from = wide.accessor<float, 4>();
  auto to = folded.accessor<float, 4>();
  for (std::int64_t sample = 0; sample < images.size(0); ++sample) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t y = 0; y < images.size(2); ++y) {
        for (std::int64_t x = 0; x < images.size(3); ++x)
          to[sample][y / 2 + 2][x / 2 + 2][4 * channel + 2 * (y % 2) + x % 2] = from[sample][channel][y][x];
      }
    }
  }
  return folded.to(at::kBFloat16).permute({0, 3, 1, 2});
}

TEST_F(FusedNetwork, TheFoldedStemIsTheSevenBySevenConvolution) {
  for (int trial = 0; trial < 30; ++trial) {
    const Tensor images = pictures({2, dice.between(1, 5), dice.between(1, 9), dice.between(1, 9)});
    SCOPED_TRACE(c10::str(images.sizes()));
    const Tensor folded = folded_by_hand(images);
    EXPECT_TRUE(networks::fold_images(arranged(images)).cpu().equal(folded));
    EXPECT_TRUE(networks::fold_images(images.to(fused_device(), at::kFloat)).cpu().equal(folded));

    networks::Stem stem(images.size(1), 8);
    const Tensor y = stem(folded.to(at::kFloat));
    const Tensor weight = in_fp64(stem.weight).requires_grad_();
    const Tensor exact = at::conv2d(in_fp64(images), weight, {}, 2, 3);
    ASSERT_TRUE(is_rounded(y, exact));
    const Tensor gradient = at::randn_like(y);
    y.backward(gradient);
    exact.backward(in_fp64(gradient));
    EXPECT_TRUE(is_rounded(stem.weight.grad(), weight.grad()));
  }
}

TEST_F(FusedNetwork, BothPathsTakeFoldedImagesAndCountTheSameWork) {
  for (const int channels : {3, 5}) {
    const Pair pair = pair_of(settle, false, channels, kClasses);
    const Tensor images = pictures({4, channels, 14, 16});
    const Tensor targets = labels(4);
    const Tensor exact = losses_of(*pair.plain, images, targets);
    const Work work = pair.plain->work(1);
    EXPECT_LT(relative_error(losses_of(*pair.plain, folded_by_hand(images), targets), exact), 1e-4);
    for (const Tensor& inputs : {folded_by_hand(images), images}) {
      EXPECT_LT(relative_error(losses_of(*pair.fused, inputs, targets), exact), 0.02);
      EXPECT_EQ(pair.fused->work(1).operations, work.operations);
      EXPECT_EQ(pair.fused->work(1).bytes, work.bytes);
    }
    EXPECT_THAT(error_of<InputError>([&] {
                  losses_of(*pair.fused, pictures({4, 8, 9, 9}), targets);
                }),
                HasSubstr("when folded, not a batch of [4, 8, 9, 9]"));
  }
}

TEST_F(FusedNetwork, Bf16ImagesAreNotWidenedUnderAutocast) {
  const Tensor images = pictures({2, 3, 4, 4}).to(fused_device());
  EXPECT_EQ(networks::as_images(images).scalar_type(), at::kFloat);
  const torch::Autocast autocast(fused_device());
  EXPECT_TRUE(networks::as_images(images).is_same(images));
}

TEST_F(FusedNetwork, EvaluationTakesThePlainPathAndGivesTheAccuracy) {
  const Pair pair = pair_of(vary_vectors, GptShape{3, 8, 1, 2, 16});
  pair.fused->to(at::kCPU);
  pair.fused->eval();
  const at::NoGradGuard no_grad;
  const Tensor tokens = at::randint(3, {4, 8}, at::kLong);
  const Tensor targets = (*pair.plain)(tokens).argmax(2);
  const torch::Scores scores = pair.fused->score(tokens, targets);
  EXPECT_TRUE(scores.losses.equal(losses_of(*pair.plain, tokens, targets)));
  EXPECT_TRUE(scores.right.equal(at::ones({4})));
}

TEST_F(FusedNetwork, ThePlainGptTakesTheTanhGelu) {
  networks::GptBlock block(GptShape{3, 8, 1, 2, 16});
  const at::NoGradGuard no_grad;
  block.merge->weight.zero_();
  block.up->weight.normal_(0, 0.5);
  block.down->weight.normal_(0, 1);
  const Tensor x = at::randn({2, 8, 16});
  const Tensor z = (*block.up)((*block.second_norm)(x));
  const Tensor gelu = 0.5 * z * (1 + at::tanh(std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z.pow(3))));
  EXPECT_LT(relative_error(block(x), x + (*block.down)(gelu)), 1e-5);
}

/// Checkpoints rest on the names and their order, and a seed's results on the order of the random draws.
void expect_tensors(const Network& network, const std::map<std::size_t, std::string>& names, std::int64_t total) {
  const auto parameters = network.named_parameters();
  for (const auto& [place, name] : names) EXPECT_EQ(parameters[place].key(), name);
  at::manual_seed(1);
  std::int64_t elements = 0;
  for (const auto& item : parameters) {
    const Tensor& values = item.value();
    elements += values.numel();
    if (values.dim() == 1) continue;
    const Tensor drawn = at::randn(values.sizes());
    EXPECT_TRUE(at::allclose(values, drawn * (values.flatten()[0] / drawn.flatten()[0]))) << item.key();
  }
  EXPECT_EQ(elements, total);
}

TEST_F(FusedNetwork, AResNetHasTorchvisionsTensors) {
  const ResNet network(false, 3, 1000, true);
  expect_tensors(network,
                 {{0, "conv1.weight"},
                  {3, "layer1.0.conv1.weight"},
                  {20, "layer2.0.bn2.bias"},
                  {21, "layer2.0.downsample.0.weight"},
                  {23, "layer2.0.downsample.1.bias"},
                  {61, "fc.bias"}},
                 11'689'512);
  EXPECT_EQ(network.named_buffers().size(), 60);
}

TEST_F(FusedNetwork, TheTinyGptKeepsItsTensors) {
  expect_tensors(Gpt(GptShape{256, 128, 4, 4, 128}, true),
                 {{0, "token_embedding"},
                  {1, "position_embedding"},
                  {2, "blocks.0.ln_1.weight"},
                  {4, "blocks.0.qkv.weight"},
                  {49, "blocks.3.mlp_out.bias"},
                  {51, "ln_f.bias"}},
                 842'496);
}

TEST_F(FusedNetwork, OnlyAGpuHasNoObstacle) {
  EXPECT_THAT(fused::obstacle(at::kCPU), testing::Optional(HasSubstr("need a CUDA GPU")));
  EXPECT_EQ(fused::obstacle(fused_device()).has_value(), !fused_device().is_cuda());
}

}  // namespace
}  // namespace ringside::test
