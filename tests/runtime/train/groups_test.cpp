#include "runtime/train/groups.hpp"

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

TEST(Groups, MatchWholeNamesTheirStartsAndWildcards) {
  for (const char* pattern :
       {"layer1.0.bn1.bias", "layer1", "layer1.", "layer1.0", "layer[12]", "*.bias", "*bn*", "*.bn?"})
    EXPECT_TRUE(train::matches(pattern, "layer1.0.bn1.bias")) << pattern;
  for (const char* pattern : {"", "layer", "bn1", "bias", "layer[23]", "layer1.0.bn", "Layer1"})
    EXPECT_FALSE(train::matches(pattern, "layer1.0.bn1.bias")) << pattern;
  EXPECT_FALSE(train::matches("h.1", "h.11.ln_1.bias"));
}

TEST(Groups, ThatMatchNothingOrFreezeAllAreErrors) {
  const auto refusal = [](const ParameterGroup& group) {
    return error_of<InputError>([&] { train::apply_groups(Mlp({3, 2}), {group}); });
  };
  EXPECT_THAT(refusal({.pattern = "fc"}), HasSubstr("'fc' matches no parameter: their names start with layers"));
  EXPECT_THAT(refusal({.pattern = "*", .frozen = true}), HasSubstr("every parameter is frozen"));
  EXPECT_THAT(refusal({.pattern = "*", .rate_factor = -1}), HasSubstr("must be 0 or more"));
  EXPECT_THAT(refusal({.pattern = "*", .weight_decay = NAN}), HasSubstr("must be 0 or more"));
}

/// Parameter n has n + 1 weights, which start at 1, and a gradient of n + 1. It knows nothing of freezing.
class Constant final : public Model {
 public:
  static constexpr std::size_t kCount = 7;

  [[nodiscard]] std::vector<Parameter> parameters() const override {
    std::vector<Parameter> all;
    while (all.size() < kCount) all.push_back({std::to_string(all.size()), {all.size() + 1}});
    return all;
  }
  void initialise(std::size_t /*parameter*/, std::span<float> values, std::uint64_t /*seed*/) const override {
    std::ranges::fill(values, 1.0F);
  }
  void prepare(Device& /*device*/, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}
  void forward(Pass& pass) override {
    pass.stream().synchronize();
    std::fill_n(pass.scores(), 2 * pass.batch().size, 0.0F);
  }
  void backward(Pass& pass) override {
    const float share = static_cast<float>(pass.batch().size) / static_cast<float>(pass.batch().global_size);
    for (std::size_t index = kCount; index-- > 0;) {
      std::fill_n(pass.gradient(index), index + 1, share * static_cast<float>(index + 1));
      pass.gradient_ready(index);
    }
  }
};

TEST(Groups, GiveEachParameterItsOwnRateAndDecayAndReduceNoneThatIsFrozen) {
  Dice dice(8);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<ParameterGroup> groups{{.pattern = "*", .rate_factor = 2}};
    std::vector<train::Treatment> expected(Constant::kCount, {.rate_factor = 2});
    for (int count = 0; count < 5; ++count) {
      const int index = dice.between(0, Constant::kCount - 1);
      ParameterGroup& group = groups.emplace_back(ParameterGroup{.pattern = std::to_string(index)});
      if (dice.one_in(2)) group.frozen = expected[index].frozen = !dice.one_in(4);
      if (dice.one_in(2)) group.rate_factor = expected[index].rate_factor = static_cast<float>(dice.between(0, 3));
      if (dice.one_in(2)) group.weight_decay = expected[index].weight_decay = 0;
    }
    const bool adam = trial % 2 == 0;
    const Optimizer optimizer =
        adam ? Optimizer(AdamW{.learning_rate = 0.01F, .weight_decay = 0.5F}) : Sgd{0.01F, 0, 0.5F};
    run_ranks({.ranks = dice.between(1, 3)}, [&](Context& context) {
      Loader loader(context.device(), std::make_shared<Rows>(12, 1, 2), {.shard = context.shard(), .global_batch = 6});
      Constant model;
      Trainer trainer(context, model, optimizer, {.bucket_bytes = 256, .accumulation = 2, .groups = groups});
      for (int step = 0; step < 3; ++step) trainer.step(loader.next());
      for (std::size_t index = 0; index < Constant::kCount; ++index) {
        const double rate = expected[index].frozen ? 0 : 0.01 * expected[index].rate_factor;
        const double direction =
            adam ? 1 : static_cast<double>(index + 1);  // Adam's, for a gradient that never changes.
        double weight = 1;
        for (int step = 0; step < 3; ++step)
          weight -= rate * (direction + expected[index].weight_decay.value_or(0.5) * weight);
        EXPECT_THAT(trainer.weights(index), Each(testing::FloatNear(weight, 1e-5))) << trial << ' ' << index;
      }
      EXPECT_EQ(trainer.report().gradient_bytes(),
                256 * std::ranges::count(expected, false, &train::Treatment::frozen));
    });
  }
}

TEST(Groups, ThatChangeAreNamedByAResumeWhichRefusesOtherFrozenParameters) {
  const Scratch folder;
  const auto warnings_of = [&](const std::vector<ParameterGroup>& groups, float smoothing) {
    std::vector<std::string> warnings;
    run_ranks({}, [&](Context& context) {
      Loader loader(context.device(), std::make_shared<Rows>(12, 3, 2));
      Mlp model({3, 4, 2}, smoothing);
      Trainer trainer(context, model, AdamW{}, {.groups = groups});
      trainer.resume(loader, {.folder = folder.path()});
      trainer.step(loader.next());
      trainer.save();
      warnings = trainer.report().warnings;
    });
    return warnings;
  };
  const ParameterGroup frozen{.pattern = "layers.0", .frozen = true};
  warnings_of({frozen}, 0);
  EXPECT_THAT(warnings_of({frozen}, 0), Not(testing::Contains(HasSubstr("since"))));
  EXPECT_THAT(warnings_of({frozen, {.pattern = "*.bias", .rate_factor = 2}}, 0.1F),
              testing::IsSupersetOf({HasSubstr("now \"layers.0 frozen; *.bias rate x2\""),
                                     HasSubstr("label smoothing was 0.0, and is now 0.1")}));
  EXPECT_THAT(error_of([&] { warnings_of({}, 0); }), HasSubstr("froze other parameters"));
}

TEST(Schedule, NeverFallsBelowItsFloor) {
  using enum Schedule::Decay;
  for (const auto decay : {kCosine, kLinear, kStep}) {
    const Schedule schedule{.warmup_steps = 10, .decay = decay, .decay_steps = 4, .floor = 0.25};
    EXPECT_EQ(schedule.factor(0, 1), 0.1) << "the warm-up starts below it";
    EXPECT_EQ(schedule.factor(10, 1), 1);
    EXPECT_DOUBLE_EQ(schedule.factor(12, 1), decay == kStep ? 1 : 0.625);
    for (const int step : {14, 15, 1000}) EXPECT_EQ(schedule.factor(step, 1), 0.25);
  }
}

}  // namespace
}  // namespace ringside::test
