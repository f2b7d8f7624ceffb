#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "platform/base/json.hpp"
#include "platform/device/backend.hpp"
#include "runtime/session/rank.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/forwarding.hpp"
#include "tests/support/probe_device.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

struct Trained {
  std::vector<float> weights;
  Report report;
};

/// 33 samples in batches of 16 end each epoch with a batch of one, which leaves most ranks without a sample.
Trained train_on(int ranks) {
  Trained result;
  run_ranks({.ranks = ranks}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(33, 6, 4), {.shard = context.shard(), .global_batch = 16});
    Loader test(context.device(), std::make_shared<Rows>(21, 6, 4), {.shard = context.shard(), .global_batch = 20});
    Mlp model({6, 9, 4});
    Trainer trainer(context, model, Sgd{0.1F, 0.9F}, {.bucket_bytes = 64});
    for (int step = 0; step < 21; ++step) trainer.step(loader.next());
    test.next();
    trainer.evaluate(test);
    Trained own{trainer.weights(0), trainer.report()};
    if (context.rank() == 0) result = std::move(own);
  });
  return result;
}

TEST(Trainer, GivesOneRanksAnswerOnAnyNumberOfRanks) {
  const Trained alone = train_on(1);
  for (const int ranks : {2, 3, 5}) {
    const auto [weights, report] = train_on(ranks);
    EXPECT_LT(largest_difference(weights, alone.weights), 1e-5) << ranks;
    EXPECT_NEAR(report.loss.value(), alone.report.loss.value(), 1e-5);
    EXPECT_EQ(report.samples, 7 * 33);
    EXPECT_EQ(report.epochs.size(), 7);
    EXPECT_EQ(report.evaluation.value().samples, 21);
    EXPECT_EQ(report.evaluation.value().accuracy, alone.report.evaluation.value().accuracy);
    for (const RankReport& rank : report.ranks) EXPECT_EQ(rank.weights_digest, report.weights_digest);
  }
}

TEST(Trainer, GivesItsSteadyRateWithoutTheFirstBatchOfEachSize) {
  const Report report = train_on(1).report;
  const auto warm_up = nlohmann::json::parse(to_json(report)).at("warm_up");
  EXPECT_EQ(warm_up.at("steps"), 2);
  const double steady_seconds = report.seconds - warm_up.at("seconds").get<double>();
  EXPECT_NEAR(report.steady_samples_per_second.value() * steady_seconds, 7 * 33 - 16 - 1, 1e-3);
}

/// Three parameters of one bucket each, which start at 1. A test writes the backward pass.
class Scripted final : public Model {
 public:
  explicit Scripted(std::function<void(Pass&)> backward) : backward_(std::move(backward)) {}

  static void finish(Pass& pass, std::size_t parameter) {
    device::launch(pass.stream(), kernels::Fill{pass.gradient(parameter), 1.0F, 2});
    pass.gradient_ready(parameter);
  }

  [[nodiscard]] std::vector<Parameter> parameters() const override { return {{"a", {2}}, {"b", {2}}, {"c", {2}}}; }
  void initialise(std::size_t /*parameter*/, std::span<float> values, std::uint64_t /*seed*/) const override {
    std::fill(values.begin(), values.end(), 1.0F);
  }
  void prepare(Device& /*device*/, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}
  void forward(Pass& pass) override {
    device::launch(pass.stream(), kernels::Fill{pass.scores(), 0.0F, 2 * pass.batch().size});
  }
  void backward(Pass& pass) override { backward_(pass); }

 private:
  std::function<void(Pass&)> backward_;
};

Loader small_loader(Context& context) {
  return {context.device(), std::make_shared<Rows>(8, 1, 2), {.shard = context.shard(), .global_batch = 4}};
}

TEST(Trainer, LeavesAParameterAloneInAStepThatGivesItNoGradient) {
  const Scratch scratch;
  // "a" has a gradient in every step, "b" in every third and only on the last rank, and "c" never.
  const auto weights_after = [&](int ranks, int first, int steps) {
    std::vector<float> result;
    run_ranks({.ranks = ranks}, [&](Context& context) {
      int step = first;
      Scripted model([&](Pass& pass) {
        if (step % 3 == 2 && context.rank() == ranks - 1) Scripted::finish(pass, 1);
        Scripted::finish(pass, 0);
      });
      Loader loader = small_loader(context);
      Trainer trainer(context, model, AdamW{.learning_rate = 0.1F, .weight_decay = 0.5F});
      trainer.resume(loader, {.folder = scratch.path() / std::to_string(ranks)});
      for (; step < steps; ++step) trainer.step(loader.next());
      trainer.save();
      const std::vector own{trainer.weights(0)[0], trainer.weights(1)[0], trainer.weights(2)[0]};
      const Report report = trainer.report();
      for (const RankReport& rank : report.ranks) EXPECT_EQ(rank.weights_digest, report.weights_digest);
      if (context.rank() == 0) result = own;
    });
    return result;
  };
  // With a constant gradient, each of AdamW's updates is the decay and then one learning rate.
  const auto after = [](int updates) {
    float weight = 1;
    for (int update = 0; update < updates; ++update) weight = weight * 0.95F - 0.1F;
    return weight;
  };
  for (const int ranks : {1, 3}) {
    weights_after(ranks, 0, 5);
    EXPECT_LT(largest_difference(weights_after(ranks, 5, 9), {after(9), after(3), 1}), 1e-5) << ranks;
  }
}

TEST(Trainer, GivesNoAccuracyForOutputsThatAreNotNumbers) {
  run_ranks({}, [](Context& context) {
    const auto rows = std::make_shared<Rows>(8, 2, 2);
    rows->inputs[3] = NAN;
    Loader loader(context.device(), rows);
    Mlp model({2, 2});
    Trainer trainer(context, model, Sgd{});
    EXPECT_TRUE(std::isnan(trainer.evaluate(loader).accuracy));
    EXPECT_TRUE(nlohmann::json::parse(to_json(trainer.report())).at("accuracy").is_null());
  });
}

TEST(Trainer, ReportsWithoutARooflineOnADeviceThatIsNearlyFull) {
  const auto nearly_full = [](int rank) {
    return probe_device(std::make_shared<RaceChecker>(), {.max_bytes = rank == 0 ? SIZE_MAX : std::size_t{1} << 20U});
  };
  run_ranks({.ranks = 2, .device = nearly_full, .connector = connect_probed}, [](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(64, 6, 4), {.shard = context.shard(), .global_batch = 8});
    Mlp model({6, 4});
    Trainer trainer(context, model, Sgd{});
    trainer.step(loader.next());
    const Report report = trainer.report();
    EXPECT_EQ(report.samples, 8);
    EXPECT_TRUE(nlohmann::json::parse(to_json(report)).at("roofline").is_null());
  });
}

TEST(Trainer, CountsTheWorkOfATrainingStepAfterALargerEvaluation) {
  run_ranks({}, [](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(64, 6, 4), {.global_batch = 8});
    Loader test(context.device(), std::make_shared<Rows>(64, 6, 4), {.global_batch = 32});
    Mlp model({6, 4});
    Trainer trainer(context, model, Sgd{});
    trainer.step(loader.next());
    trainer.evaluate(test);
    EXPECT_EQ(nlohmann::json::parse(to_json(trainer.report())).at("roofline").at("operations"), 2 * 2 * 8 * 6 * 4);
  });
}

/// Keeps an event after each all-reduce.
class Observed final : public Forwarding {
 public:
  using Forwarding::Forwarding;

  void start(const detail::Collective& collective, Stream& stream) override {
    forward(collective, stream);
    reduced.push_back(stream.record());
  }

  std::vector<Event> reduced;
};

TEST(Trainer, ReducesTheFirstBucketWhileBackwardIsHeld) {
  const auto observe = [](Device& device, collectives::ControlPlane& control, const collectives::RingChoice& ring) {
    return collectives::Connection{
        .communicator = std::make_unique<Observed>(collectives::connect_ring(device, control, ring).communicator)};
  };
  run_ranks({.ranks = 2, .connector = observe}, [](Context& context) {
    Gate gate;
    const float* first_gradient = nullptr;
    Scripted model([&](Pass& pass) {
      first_gradient = pass.gradient(2);
      Scripted::finish(pass, 2);
      pass.stream().enqueue([&gate] { gate.pass(); });
      Scripted::finish(pass, 1);
      Scripted::finish(pass, 0);
    });
    Loader loader = small_loader(context);
    Trainer trainer(context, model, Sgd{}, {.bucket_bytes = 1});
    std::vector<Event>& reduced =
        dynamic_cast<Observed&>(*detail::Rank::of(context).ring.connection().communicator).reduced;
    reduced.clear();
    trainer.step(loader.next());
    EXPECT_TRUE(eventually([&] { return reduced.at(0).done(); }));
    EXPECT_EQ(*first_gradient, 2.0F);
    EXPECT_FALSE(reduced.at(1).done());
    gate.open();
  });
}

TEST(Trainer, TakesGradientsInAnyOrderAndZeroesUnusedOnes) {
  run_ranks({.ranks = 2}, [](Context& context) {
    Scripted model([&](Pass& pass) {
      Scripted::finish(pass, 0);
      if (context.rank() == 1) Scripted::finish(pass, 2);
    });
    Loader loader = small_loader(context);
    Trainer trainer(context, model, Sgd{.learning_rate = 1}, {.bucket_bytes = 1});
    for (const Batch& batch : loader) trainer.step(batch);
    EXPECT_THAT(trainer.weights(0), Each(-3));
    EXPECT_THAT(trainer.weights(1), Each(1));
    EXPECT_THAT(trainer.weights(2), Each(-1));
  });
}

TEST(Trainer, SkipsOrStopsTogetherAtAGradientThatIsNotFinite) {
  for (const bool skip : {true, false}) {
    run_ranks({.ranks = 3}, [&](Context& context) {
      int step = 0;
      Scripted model([&](Pass& pass) {
        device::launch(pass.stream(),
                       kernels::Fill{pass.gradient(0), ++step == 2 && context.rank() == 1 ? INFINITY : 1.0F, 2});
        pass.gradient_ready(0);
      });
      Loader loader = small_loader(context);
      Trainer trainer(context, model, AdamW{.learning_rate = 1, .weight_decay = 0}, {.skip_non_finite = skip});
      const std::string outcome = error_of([&] {
        while (step < 4) trainer.step(loader.next());
        throw Error(trainer.report().warnings.at(0));
      });
      EXPECT_THAT(outcome, HasSubstr("step 2, in epoch 1: the gradient is not finite on rank 1 on here"));
      // Adam moves a constant gradient's weight by the learning rate, if its bias correction counts only applied steps.
      EXPECT_THAT(trainer.weights(0), Each(testing::FloatNear(skip ? -2 : 0, 1e-5F)));
    });
  }
}

TEST(Trainer, RefusesAGradientThatIsSignalledTwice) {
  run_ranks({}, [](Context& context) {
    Scripted model([](Pass& pass) {
      for (int again = 0; again < 2; ++again) Scripted::finish(pass, 1);
    });
    Loader loader = small_loader(context);
    Trainer trainer(context, model, Sgd{});
    EXPECT_THAT(error_of([&] { trainer.step(loader.next()); }),
                AllOf(HasSubstr("step 1: "), HasSubstr("parameter 1 twice")));
  });
}

TEST(Trainer, NamesWhatRanksDisagreeOn) {
  run_ranks({.ranks = 2}, [](Context& context) {
    const std::size_t rank = context.rank();
    Mlp uneven({1, 2 + rank});
    EXPECT_THAT(error_of<InputError>([&] { Trainer(context, uneven, Sgd{}); }), HasSubstr("parameters' shapes"));
    Mlp model({1, 2});
    Trainer trainer(context, model, Sgd{});
    const auto refusal = [&](std::size_t samples, const LoaderOptions& options) {
      Loader loader(context.device(), std::make_shared<Rows>(samples, 1, 2), options);
      return error_of<InputError>([&] { trainer.step(loader.next()); });
    };
    EXPECT_THAT(refusal(8 + rank, {.shard = context.shard()}),
                HasSubstr("the number of samples: rank 0 on here has 8, but rank 1 on here has 9"));
    EXPECT_THAT(refusal(8, {.shard = context.shard(), .seed = rank}), HasSubstr("seed"));
    EXPECT_THAT(refusal(8, {}), HasSubstr("context.shard()"));
    Loader apart = small_loader(context);
    apart.seek(rank);
    EXPECT_THAT(error_of<InputError>([&] { trainer.step(apart.next()); }), HasSubstr("the loader's position"));
  });
}

TEST(Trainer, RefusesSettingsAndDataThatCannotWork) {
  run_ranks({}, [](Context& context) {
    Mlp model({3, 2});
    EXPECT_THAT(error_of<InputError>([&] { Trainer(context, model, AdamW{.beta2 = 1}); }), HasSubstr("beta2"));
    EXPECT_THAT(error_of<InputError>([&] { Trainer(context, model, Sgd{.learning_rate = NAN}); }),
                HasSubstr("learning rate"));
    EXPECT_THAT(error_of<InputError>([] { Mlp({3}); }), HasSubstr("two or more"));
    Trainer trainer(context, model, Sgd{});
    Loader wide(context.device(), std::make_shared<Rows>(4, 5, 2));
    EXPECT_THAT(error_of<InputError>([&] { trainer.step(wide.next()); }),
                HasSubstr("takes 3 values, but the data's samples have 5"));
    Loader varied(context.device(), std::make_shared<Rows>(4, 3, 4));
    EXPECT_THAT(error_of<InputError>([&] { trainer.step(varied.next()); }), HasSubstr("labels up to 3"));
    EXPECT_THAT(error_of<InputError>([&] { trainer.step(Batch()); }), HasSubstr("no loader made"));
  });
}

}  // namespace
}  // namespace ringside::test
