// What torch.hpp must do, on any device and any number of ranks. One plain module on all the samples is the oracle.

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/sgd.h>

#include <ringside/torch.hpp>

#include "tests/contract/contract.hpp"
#include "tests/support/datasets.hpp"

namespace ringside::test {
namespace {

namespace nn = ::torch::nn;
using at::Tensor;

/// It has a shared layer, a frozen one, one that no rank uses, one that only some samples reach, and two types.
struct Awkward : nn::Module {
  explicit Awkward(int seed) {
    at::manual_seed(seed);
    for (const char* name : {"first", "frozen", "unused", "rare", "last"})
      layers[name] = register_module(name, nn::Linear(4, 4)).get();
    register_module("first_again", layers["first"]->shared_from_this());
    for (const Tensor& parameter : layers["frozen"]->parameters()) parameter.requires_grad_(false);
    scale = register_parameter("scale", ::torch::rand({4}) + 1);
    seen = register_buffer("seen", ::torch::full({}, seed, at::kLong));
  }

  Tensor forward(const Tensor& inputs) {
    seen.add_(inputs.size(0));
    Tensor x = layers["first"]->forward(layers["frozen"]->forward(layers["first"]->forward(inputs).tanh()));
    const Tensor reaches = inputs.select(1, 0).gt(0.7).unsqueeze(1);
    if (reaches.any().item<bool>()) x = x + layers["rare"]->forward(x) * reaches;
    return (layers["last"]->forward(x.tanh()) * scale).to(at::kFloat);
  }

  std::map<std::string, nn::LinearImpl*> layers;
  Tensor scale;
  Tensor seen;
};

/// Batches of 8, 8 and 1.
std::shared_ptr<Rows> rows() { return std::make_shared<Rows>(17, 4, 4); }
Loader loader_of() { return {device(), rows(), {.shard = context().shard(), .global_batch = 8, .shuffle = false}}; }

Tensor whole_loss(Awkward& module, std::int64_t step) {
  const auto data = rows();
  const auto part = [&](const Tensor& all) { return all.slice(0, step % 3 * 8, step % 3 * 8 + 8).clone(); };
  return at::cross_entropy_loss(module.forward(part(at::from_blob(data->inputs.data(), {17, 4}))),
                                part(at::from_blob(data->labels.data(), {17}, at::kLong)));
}

TEST(TorchContract, SumsOverTheRanks) {
  nn::Linear module(4, 4);
  torch::DataParallel parallel(context(), *module);
  const Tensor own = ::torch::tensor({1, context().rank()});
  const int ranks = context().world_size();
  EXPECT_TRUE(parallel.sum(own).equal(::torch::tensor({ranks, ranks * (ranks - 1) / 2}).to(at::kDouble)));
  EXPECT_EQ(own[0].item<int>(), 1);
}

TEST(TorchContract, RefusesAParameterThatWasReplaced) {
  nn::Linear module(nn::LinearOptions(4, 4).bias(false));
  const torch::DataParallel parallel(context(), *module);
  {
    const at::NoGradGuard no_grad;
    module->weight.set_(module->weight.clone());  // As torch::load does.
  }
  EXPECT_THAT(error_of<std::exception>([&] { module->weight.sum().backward(); }), HasSubstr("weight was replaced"));
}

void expect_the_same(const Awkward& module, const Awkward& oracle) {
  for (const auto& entry : oracle.named_parameters())
    EXPECT_LT((module.named_parameters()[entry.key()].cpu() - entry.value()).abs().max().item<double>(), 2e-5)
        << entry.key();
}

void clear_gradients(const nn::Module& module, bool unset) {
  for (const Tensor& parameter : module.parameters()) {
    if (unset) parameter.mutable_grad().reset();
    if (parameter.grad().defined()) parameter.grad().zero_();
  }
}

::torch::optim::SGD optimizer_of(const nn::Module& module) {
  std::vector<Tensor> parameters;
  for (const auto& entry : torch::detail::Contents(module).trained) parameters.push_back(entry.second);
  return ::torch::optim::SGD(parameters, ::torch::optim::SGDOptions(0.1).momentum(0.9).weight_decay(0.1));
}

TEST(TorchContract, OwnLoopFollowsOneModuleOnAllTheSamples) {
  for (const auto& [unset, accumulation] : {std::pair{true, 1}, {false, 1}, {true, 2}, {false, 3}}) {
    Awkward oracle(0);
    Awkward module(context().rank());
    for (Awkward* one : {&oracle, &module}) one->scale.set_data(one->scale.to(at::kDouble));
    torch::DataParallel parallel(context(), module, {.bucket_bytes = 128});
    auto optimizer = optimizer_of(module);
    auto oracles_optimizer = optimizer_of(oracle);
    Loader loader = loader_of();
    for (int step = 0; step < 6; ++step) {
      const bool applies = (step + 1) % accumulation == 0;
      const Batch& batch = loader.next();
      const auto [inputs, labels] = parallel.tensors(batch);
      EXPECT_TRUE(batch.size == 0 || inputs.data_ptr() == batch.inputs);
      auto muted = parallel.no_sync();
      if (applies) muted.reset();
      at::cross_entropy_loss(module.forward(inputs), labels).backward();
      whole_loss(oracle, step).backward();
      if (!applies) continue;
      EXPECT_TRUE(parallel.finite());
      optimizer.step();
      oracles_optimizer.step();
      clear_gradients(module, unset);
      clear_gradients(oracle, unset);
    }
    expect_the_same(module, oracle);
    EXPECT_FALSE(module.layers["unused"]->weight.grad().defined());
    const int size = context().world_size();
    EXPECT_EQ(module.seen.item<int>(), 2 * (2 * ((8 + size - 1) / size) + 1)) << "rank 0's buffer";
    const Report report = parallel.report();
    for (const RankReport& rank : report.ranks) EXPECT_EQ(rank.weights_digest, report.weights_digest);
  }
}

TEST(TorchContract, GradientsAreViewsOfOneBufferAndANonFiniteOneIsNamed) {
  nn::Linear module(64, 2);
  torch::DataParallel parallel(context(), *module);
  const int last = context().world_size() - 1;
  (module->forward(at::ones({1, 64}, parallel.device())).sum() * (context().rank() == last ? NAN : 1.0F)).backward();
  EXPECT_EQ(module->bias.grad().data_ptr<float>() - module->weight.grad().data_ptr<float>(), 128);
  EXPECT_FALSE(parallel.finite());
  EXPECT_THAT(parallel.report().warnings.back(), HasSubstr("not finite on rank " + std::to_string(last)));
}

TEST(TorchContract, ATrainerFollowsOneModuleOnAllTheSamples) {
  Awkward oracle(0);
  const auto module = std::make_shared<Awkward>(context().rank());
  torch::Model model(context(), module, [&](const Tensor& inputs, const Tensor& labels) {
    return torch::classify(module->forward(inputs), labels);
  });
  Trainer trainer(context(), model, Sgd{.learning_rate = 0.1F}, {.bucket_bytes = 128, .accumulation = 2});
  Loader loader = loader_of();
  for (int step = 0; step < 6; ++step) {
    trainer.step(loader.next());
    const Tensor loss = whole_loss(oracle, step);
    loss.backward();
    for (const auto& entry : torch::detail::Contents(oracle).trained) {
      if (entry.second.grad().defined()) entry.second.variable_data().sub_(0.1 * entry.second.grad());
    }
    clear_gradients(oracle, true);
    EXPECT_NEAR(trainer.report().loss.value(), loss.item<double>(), 1e-5);
  }
  expect_the_same(*module, oracle);
}

/// Sequences of four inputs, of which the first 0 to 4 have targets.
class Padded final : public Dataset {
 public:
  static constexpr std::int64_t kSamples = 7;

  [[nodiscard]] std::size_t size() const override { return kSamples; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kFloat32, {4, 3}}, .target = {DataType::kInt64, {4}}, .classes = 3};
  }
  void read(std::size_t index, const Sample& sample) const override {
    std::memcpy(sample.input.data(), inputs[static_cast<std::int64_t>(index)].data_ptr(), sample.input.size());
    std::memcpy(sample.target.data(), targets[static_cast<std::int64_t>(index)].data_ptr(), sample.target.size());
  }

  Tensor inputs = at::arange(kSamples * 12).sin().view({kSamples, 4, 3});
  Tensor targets = at::arange(kSamples * 4)
                       .remainder(3)
                       .view({kSamples, 4})
                       .masked_fill(at::arange(4).ge(at::arange(kSamples).remainder(5).unsqueeze(1)), kIgnoredTarget);
};

TEST(TorchContract, IgnoredTargetsCountInNoLossAndNoDivisor) {
  const auto data = std::make_shared<Padded>();
  at::manual_seed(3);
  nn::Linear oracle(3, 3);
  at::manual_seed(3);
  nn::Linear module(3, 3);
  const auto whole = [&] { return at::cross_entropy_loss(oracle(data->inputs).view({-1, 3}), data->targets.view(-1)); };
  torch::Model model(context(), module.ptr(), [&](const Tensor& inputs, const Tensor& targets) {
    return torch::classify(module(inputs), targets);
  });
  Trainer trainer(context(), model, Sgd{.learning_rate = 0.5F}, {.clip_norm = 0.2F, .accumulation = 2});
  Loader loader(device(), data, {.shard = context().shard()});
  for (int step = 0; step < 12; ++step) {
    trainer.step(loader.next());
    const Tensor loss = whole();
    loss.backward();
    nn::utils::clip_grad_norm_(oracle->parameters(), 0.2);
    for (const Tensor& parameter : oracle->parameters()) parameter.variable_data().sub_(0.5 * parameter.grad());
    clear_gradients(*oracle, true);
    EXPECT_NEAR(trainer.report().loss.value(), loss.item<double>(), 1e-5) << step;
  }
  Loader test(device(), data, {.shard = context().shard(), .global_batch = 3});
  const Evaluation scored = trainer.evaluate(test);
  EXPECT_NEAR(scored.loss, whole().item<double>(), 1e-5);
  EXPECT_NEAR(scored.accuracy,
              (oracle(data->inputs).argmax(2).eq(data->targets).sum() / data->targets.ge(0).sum()).item<double>(),
              1e-6);
}

TEST(TorchContract, AModelThatDoesNotSayWhatIsRightHasNoAccuracy) {
  nn::Linear module(4, 1);
  torch::Model model(context(), module.ptr(), [&](const Tensor& inputs, const Tensor& /*labels*/) {
    return torch::Scores{module(inputs).squeeze(1).square()};
  });
  Trainer trainer(context(), model, Sgd{});
  Loader loader = loader_of();
  const Evaluation scored = trainer.evaluate(loader);
  EXPECT_GT(scored.loss, 0);
  EXPECT_TRUE(std::isnan(scored.accuracy));
  EXPECT_THAT(to_text(trainer.report()), HasSubstr("Accuracy   unknown"));
}

TEST(TorchContract, BackwardRefusesABatchThatTheLoaderHasTakenBack) {
  nn::Linear module(4, 4);
  torch::DataParallel parallel(context(), *module);
  Loader loader = loader_of();
  const Tensor own = at::ones({4, 4}, parallel.device()).requires_grad_();
  const Tensor loss = parallel.tensors(loader.next()).first.mm(own).sum();
  loader.next();
  EXPECT_THAT(error_of<std::exception>([&] { loss.backward(); }), HasSubstr("modified by an inplace operation"));
}

TEST(TorchModels, TakeAnArraysChannelsFromEitherEnd) {
  const auto first_layer = [](const std::vector<std::size_t>& shape) {
    return make_model(context(), {"resnet18", {.input = {DataType::kUint8, shape}, .classes = 2}})
        ->parameters()
        .front()
        .shape;
  };
  EXPECT_THAT(first_layer({3, 32, 32}), ElementsAre(64, 3, 7, 7));
  EXPECT_THAT(first_layer({32, 32, 3}), ElementsAre(64, 3, 7, 7));
}

TEST(TorchContract, AutocastComputesInBfloat16UntilItEnds) {
  const at::Device where = torch::detail::OnComputeStream(device()).device();
  const auto product = [&] { return at::mm(at::ones({2, 2}, where), at::ones({2, 2}, where)).scalar_type(); };
  std::optional<torch::Autocast> autocast(where);
  EXPECT_EQ(product(), at::kBFloat16);
  autocast.reset();
  EXPECT_EQ(product(), at::kFloat);
}

TEST(TorchModels, HaveTheStandardParameterCounts) {
  const SampleSpec imagenet{.input = {DataType::kFloat32, {3, 224, 224}}, .classes = 1000};
  const SampleSpec tokens{.input = {DataType::kInt64, {64}}, .target = {DataType::kInt64, {64}}};
  for (const auto& [name, expected] :
       {std::pair<std::string, std::size_t>{"resnet18", 11'689'512}, {"resnet50", 25'557'032}, {"gpt2", 124'439'808}}) {
    std::size_t count = 0;
    for (const Parameter& parameter : make_model(context(), {name, name == "gpt2" ? tokens : imagenet})->parameters())
      count += TensorSpec{.shape = parameter.shape}.elements();
    EXPECT_EQ(count, expected) << name;
  }
}

}  // namespace
}  // namespace ringside::test
