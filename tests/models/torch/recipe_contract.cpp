// Fields, weighted losses, metrics and frozen layers under a trainer, on any device and any number of ranks. One plain
// module on all the samples is the oracle.

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <ringside/mlp.hpp>
#include <ringside/torch.hpp>

#include "tests/contract/contract.hpp"
#include "tests/models/torch/recorded_graphs.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/ragged.hpp"

namespace ringside::test {
namespace {

using at::Tensor;

struct TokenTagger : ::torch::nn::Module {
  TokenTagger() {
    at::manual_seed(1);
    embedding = register_module("embedding", ::torch::nn::Embedding(40, 2));
    norm = register_module("norm", ::torch::nn::BatchNorm1d(2));
    output = register_module("output", ::torch::nn::Linear(2, Ragged::kClasses));
  }

  /// For each token.
  Tensor forward(const torch::Fields& batch) {
    return output(norm((embedding(batch["input"]) + batch["pairs"]).flatten(0, 1)));
  }

  ::torch::nn::Embedding embedding{nullptr};
  ::torch::nn::BatchNorm1d norm{nullptr};
  ::torch::nn::Linear output{nullptr};
};

/// Samples [first, first + count) of `Ragged`, made without a loader.
torch::Fields ragged_batch(std::int64_t first, std::int64_t count) {
  const Tensor indices = at::arange(first, first + count);
  const Tensor lengths = (indices * 5 + 3) % 6;
  const Tensor mask = at::arange(5) < lengths.unsqueeze(1);
  const Tensor tokens = (indices.unsqueeze(1) + at::arange(5)) * mask;
  return {{"input", tokens},
          {"target", (tokens % 3).masked_fill(~mask, kIgnoredTarget)},
          {"pairs", (0.5 * mask).unsqueeze(2).expand({count, 5, 2})},
          {"input.length", lengths}};
}

/// Its weights are numbers of tokens.
torch::Scores score_tokens(TokenTagger& module, const torch::Fields& batch) {
  const Tensor logits = module.forward(batch);
  const Tensor& targets = batch["target"];
  const Tensor losses = at::cross_entropy_loss(logits, targets.flatten(), {}, at::Reduction::None).view_as(targets);
  const Tensor tokens = batch["input.length"].to(at::kFloat);
  return {.losses = losses.sum(1) / tokens.clamp_min(1),
          .weights = tokens,
          .sums = {logits.argmax(1).view_as(targets).eq(targets).sum(1), tokens}};
}

TEST(TorchContractRecipe, ALossByTokensIsTheTrueMeanAndMetricsAreSummedOnEveryPath) {
  TokenTagger oracle;
  for (const Tensor& parameter : oracle.norm->parameters()) parameter.requires_grad_(false);
  oracle.norm->eval();
  ::torch::optim::SGD optimizer(oracle.parameters(), ::torch::optim::SGDOptions(0.3).momentum(0.5));
  const auto loss_on = [&](const torch::Fields& batch) {
    return at::cross_entropy_loss(oracle.forward(batch), batch["target"].flatten());
  };
  for (std::int64_t step = 0; step < 9; ++step) {
    optimizer.zero_grad();
    loss_on(ragged_batch(step % 3 * 10, step % 3 == 2 ? 3 : 10)).backward();
    optimizer.step();
  }
  const torch::Fields all = ragged_batch(0, 23);
  const Metrics sums{{"right", oracle.forward(all).argmax(1).eq(all["target"].flatten()).sum().item<double>()},
                     {"tokens", all["input.length"].sum().item<double>()}};

  for (const auto& [own_batches, replay] : {std::pair{false, false}, {false, true}, {true, false}, {true, true}}) {
    const auto module = std::make_shared<TokenTagger>();
    {
      torch::Model model(
          context(), module, [&](const torch::Fields& batch) { return score_tokens(*module, batch); },
          {.replay = replay, .sums = {"right", "tokens"}}, graphs_for(device()));
      Loader loader(device(), std::make_shared<Ragged>(23),
                    {.shard = context().shard(), .global_batch = 10, .shuffle = false});
      Trainer trainer(context(), model, Sgd{0.3F, 0.5F},
                      {.accumulation = 2, .groups = {{.pattern = "norm", .frozen = true}}});
      for (std::int64_t step = 0; step < 9; ++step) {
        const auto cut = [&](int rank) { return (step % 3 == 2 ? 3 : 10) * rank / context().world_size(); };
        const int first = cut(context().rank());
        if (own_batches)
          trainer.step(model.batch(ragged_batch(step % 3 * 10 + first, cut(context().rank() + 1) - first)));
        if (!own_batches) trainer.step(loader.next());
      }
      const Evaluation result = trainer.evaluate(loader);
      EXPECT_NEAR(result.loss, loss_on(all).item<double>(), 1e-5);
      EXPECT_EQ(result.metrics, sums);
      EXPECT_EQ(trainer.report().replayed_steps, replay ? 3 : 0);
    }
    for (const auto& entry : module->named_parameters())  // They outlive the trainer.
      EXPECT_TRUE(entry.value().cpu().allclose(oracle.named_parameters()[entry.key()], 0, 1e-5)) << entry.key();
    EXPECT_EQ(module->norm->running_mean.abs().sum().item<float>(), 0);
    EXPECT_TRUE(module->norm->weight.requires_grad());
  }
}

TEST(TorchContractRecipe, ASecondTrainerGoesOnFromTheFirstOnBatchesWithoutTargets) {
  const auto module = std::make_shared<::torch::nn::LinearImpl>(::torch::nn::LinearOptions(1, 1).bias(false));
  module->weight.detach().fill_(1);
  torch::Model model(context(), module, [&](const torch::Fields& batch) {
    return torch::Scores{module->forward(batch["input"]).flatten()};
  });
  for (const float expected : {0.75F, 0.5F}) {
    Trainer trainer(context(), model, Sgd{0.25F});
    trainer.step(model.batch({{"input", at::ones({2, 1})}}));
    EXPECT_NEAR(trainer.weights(0)[0], expected, 1e-6);
  }
}

TEST(TorchContractRecipe, AModelOfTwoTensorsRefusesAThird) {
  const auto module = std::make_shared<TokenTagger>();
  torch::Model model(context(), module, [](const Tensor& inputs, const Tensor&) { return torch::Scores{inputs}; });
  Trainer trainer(context(), model, Sgd{});
  EXPECT_THAT(error_of<InputError>([&] { trainer.step(model.batch(ragged_batch(0, 4))); }),
              HasSubstr("the field 'pairs'"));
}

TEST(TorchContractRecipe, TheMlpSmoothsLabelsAndCountsTheBestFiveAsLibTorchDoes) {
  const auto data = std::make_shared<Rows>(30, 4, 11);
  Loader loader(device(), data, {.shard = context().shard()});
  Mlp model({4, 11}, 0.3F);
  Trainer trainer(context(), model, Sgd{1});
  const Tensor weight = at::tensor(trainer.weights(0)).view({11, 4}).requires_grad_();
  const Tensor labels = at::tensor(data->labels);
  const Tensor logits = at::linear(at::tensor(data->inputs).view({30, 4}), weight, at::tensor(trainer.weights(1)));
  const Evaluation result = trainer.evaluate(loader);
  EXPECT_NEAR(result.loss, at::cross_entropy_loss(logits, labels).item<double>(), 1e-5);
  EXPECT_EQ(result.metrics.at("top5_accuracy"),
            std::get<1>(logits.topk(5)).eq(labels.unsqueeze(1)).sum().item<double>() / 30);

  const Tensor smoothed = at::cross_entropy_loss(logits, labels, {}, at::Reduction::Mean, kIgnoredTarget, 0.3);
  smoothed.backward();
  trainer.step(loader.next());
  EXPECT_NEAR(trainer.report().loss.value(), smoothed.item<double>(), 1e-5);
  EXPECT_TRUE(at::tensor(trainer.weights(0)).allclose((weight - weight.grad()).flatten(), 0, 1e-5));
}

}  // namespace
}  // namespace ringside::test
