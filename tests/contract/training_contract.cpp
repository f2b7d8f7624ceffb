#include <cmath>

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "platform/base/json.hpp"
#include "runtime/session/rank.hpp"
#include "tests/contract/contract.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

using Weights = std::vector<std::vector<float>>;

/// An MLP that starts from given weights.
class Preset final : public Mlp {
 public:
  Preset(std::vector<std::size_t> widths, Weights weights) : Mlp(std::move(widths)), weights_(std::move(weights)) {}

  void initialise(std::size_t parameter, std::span<float> values, std::uint64_t /*seed*/) const override {
    std::copy(weights_[parameter].begin(), weights_[parameter].end(), values.begin());
  }

 private:
  Weights weights_;
};

/// The mean loss by its definition, in double precision.
double mean_loss(const std::vector<std::vector<double>>& weights, const Rows& data) {
  double total = 0;
  for (std::size_t sample = 0; sample < data.size(); ++sample) {
    const float* input = &data.inputs[sample * data.width];
    std::vector<double> x(input, input + data.width);
    for (std::size_t layer = 0; layer < weights.size(); layer += 2) {
      std::vector<double> y = weights[layer + 1];
      for (std::size_t i = 0; i < weights[layer].size(); ++i) {
        y[i / x.size()] += weights[layer][i] * (layer == 0 ? x[i % x.size()] : std::max(0.0, x[i % x.size()]));
      }
      x = y;
    }
    double partition = 0;
    for (const double logit : x) partition += std::exp(logit);
    total += std::log(partition) - x[data.labels[sample]];
  }
  return total / static_cast<double>(data.size());
}

TEST(TrainingContract, AStepIsQueuedWithoutWaitingForTheOtherRanks) {
  Loader loader(device(), std::make_shared<Rows>(11, 5, 3), {.shard = context().shard()});
  Mlp model({5, 7, 3});
  Trainer trainer(context(), model, Sgd{}, {.bucket_bytes = 1});
  // In the first step the ranks agree on their data, and NCCL connects.
  trainer.step(loader.next());
  static_cast<void>(trainer.report());
  if (context().rank() == 0) trainer.step(loader.next());
  detail::Rank::of(context()).control.exchange("rank 0 has queued its step", {});
  if (context().rank() != 0) trainer.step(loader.next());
  const auto all = detail::Rank::of(context()).control.exchange("comparing", trainer.weights(0));
  EXPECT_EQ(std::count(all.begin(), all.end(), all.front()), context().world_size());
}

TEST(TrainingContract, GradientsAgreeWithFiniteDifferences) {
  Dice dice(3);
  const Weights start{dice.floats(35), dice.floats(7),  dice.floats(42),
                      dice.floats(6),  dice.floats(18), dice.floats(3)};
  const auto data = std::make_shared<Rows>(11, 5, 3);
  Loader loader(device(), data, {.shard = context().shard()});
  Preset model({5, 7, 6, 3}, start);
  Trainer trainer(context(), model, Sgd{.learning_rate = 1});
  trainer.step(loader.next());

  std::vector<std::vector<double>> weights;
  for (const auto& values : start) weights.emplace_back(values.begin(), values.end());
  EXPECT_NEAR(trainer.report().loss.value(), mean_loss(weights, *data), 1e-5);
  for (std::size_t parameter = 0; parameter < start.size(); ++parameter) {
    const std::vector<float> after = trainer.weights(parameter);
    for (std::size_t i = 0; i < after.size(); ++i) {
      const auto loss_at = [&](double shift) {
        auto moved = weights;
        moved[parameter][i] += shift;
        return mean_loss(moved, *data);
      };
      EXPECT_NEAR(start[parameter][i] - after[i], (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6, 2e-6)
          << parameter << " " << i;
    }
  }
}

TEST(TrainingContract, SixteenBitGradientsStayCloseAndKeepRanksInStep) {
  const auto weights_with = [](DataType wire) {
    Loader loader(device(), std::make_shared<Rows>(40, 5, 3), {.shard = context().shard()});
    Mlp model({5, 7, 3});
    Trainer trainer(context(), model, Sgd{.learning_rate = 1}, {.wire = wire});
    for (int step = 0; step < 3; ++step) trainer.step(loader.next());
    const Report report = trainer.report();
    for (const RankReport& rank : report.ranks) EXPECT_EQ(rank.weights_digest, report.weights_digest);
    return trainer.weights(0);
  };
  const std::vector<float> exact = weights_with(DataType::kFloat32);
  for (const auto& [wire, bound] : {std::pair{DataType::kBfloat16, 4e-3}, {DataType::kFloat16, 5e-4}}) {
    const double difference = largest_difference(weights_with(wire), exact);
    EXPECT_LT(difference, bound);
    EXPECT_EQ(difference > 0, context().world_size() > 1);
  }
}

/// Batches of 8, 8 and 3 samples, for four epochs.
TEST(TrainingContract, FollowsPyTorchStepForStep) {
  const auto recorded = nlohmann::json::parse(
#include "tests/oracles/mlp_steps.inc"
  );
  const auto data = std::make_shared<Rows>(19, 4, 3);
  recorded.at("inputs").get_to(data->inputs);
  recorded.at("labels").get_to(data->labels);
  const auto scheduled = [](Schedule::Decay decay, std::uint64_t steps, int parts) {
    return TrainerOptions{.schedule = {.warmup_steps = 3, .decay = decay, .decay_steps = steps, .decay_factor = 0.5},
                          .clip_norm = 0.3F,
                          .accumulation = parts};
  };
  for (const auto& [name, optimizer, options] : std::vector<std::tuple<const char*, Optimizer, TrainerOptions>>{
           {"sgd", Sgd{0.1F, 0.9F, 0.01F}, {.bucket_bytes = 1}},
           {"adamw", AdamW{.learning_rate = 0.01F}, {.bucket_bytes = 1}},
           {"cosine", AdamW{.learning_rate = 0.01F}, scheduled(Schedule::Decay::kCosine, 9, 1)},
           {"step", Sgd{0.1F, 0.9F}, scheduled(Schedule::Decay::kStep, 4, 3)}}) {
    const auto& expected = recorded.at(name);
    Loader loader(device(), data, {.shard = context().shard(), .global_batch = 8, .shuffle = false});
    Preset model({4, 5, 3}, recorded.at("start"));
    Trainer trainer(context(), model, optimizer, options);
    for (const double loss : expected.at("losses")) {
      trainer.step(loader.next());
      EXPECT_NEAR(trainer.report().loss.value(), loss, 2e-6) << name;
    }
    for (std::size_t parameter = 0; parameter < 4; ++parameter) {
      EXPECT_LT(largest_difference(trainer.weights(parameter), expected.at("weights")[parameter]), 5e-6) << name;
    }
    const Evaluation score = trainer.evaluate(loader);
    EXPECT_EQ(score.samples, 19);
    EXPECT_NEAR(score.loss, expected.at("loss"), 2e-6);
    EXPECT_DOUBLE_EQ(score.accuracy, expected.at("right").get<double>() / 19);
  }
}

}  // namespace
}  // namespace ringside::test
