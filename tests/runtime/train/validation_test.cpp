#include <csignal>
#include <set>

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"
#include "runtime/report/saved_report.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/slope.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

/// The test loss is least after step 6.
struct Course {
  std::uint64_t steps = 20;
  std::optional<ValidationOptions> validation = ValidationOptions{.every_steps = 2};
  std::filesystem::path checkpoints{};
  std::uint64_t save_every = 0;
  int ranks = 2;
  std::function<float(float)> loss_at = [](float taken) { return std::abs(taken - 6); };
};

struct Finish {
  Report report;
  std::uint64_t exported_step = 0;
  /// The weight and the state in the export.
  std::vector<float> exported;
};

float value_in(const Weights& weights, const std::string& name) {
  return base::load<float>(static_cast<const char*>(weights.find(name)->data));
}

Finish follow(const Course& course) {
  const Scratch folder;
  Finish finish;
  run_ranks({.ranks = course.ranks}, [&](Context& context) {
    const LoaderOptions loading{.shard = context.shard(), .global_batch = 4};
    Loader loader(context.device(), std::make_shared<Rows>(16, 1, 2), loading);
    Loader test(context.device(), std::make_shared<Rows>(12, 1, 2), loading);
    Slope model;
    model.loss_at = course.loss_at;
    model.pace = 1.0F + static_cast<float>(context.rank());
    Trainer trainer(context, model, Sgd{.learning_rate = 1});
    if (course.validation) trainer.validate_with(test, *course.validation);
    const bool saves = !course.checkpoints.empty();
    std::uint64_t step =
        saves ? trainer.resume(loader, {.folder = course.checkpoints, .every_steps = course.save_every, .keep = 1}) : 0;
    for (; step < course.steps && !trainer.should_stop(); ++step) trainer.step(loader.next());
    if (saves) trainer.save();
    if (course.validation) trainer.validate();
    const std::uint64_t exported = trainer.export_weights(folder.path());
    const Report report = trainer.report();
    if (context.rank() == 0) finish = {report, exported, {}};
  });
  const Weights weights(folder.path());
  finish.exported = {value_in(weights, "weight"), value_in(weights, "seen")};
  return finish;
}

std::vector<std::uint64_t> validated_steps(const Report& report) {
  std::vector<std::uint64_t> steps;
  for (const Evaluation& result : report.evaluations) steps.push_back(result.step);
  return steps;
}

std::set<std::uint64_t> saved_steps(const std::filesystem::path& folder) {
  std::set<std::uint64_t> steps;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_directory()) steps.insert(std::stoul(entry.path().filename().native().substr(5)));
  }
  return steps;
}

nlohmann::json history_of(const Report& report) { return nlohmann::json::parse(to_json(report)).at("evaluations"); }

TEST(Validation, ChangesNoBitOfTrainingEvenWhereEachRankHasStateOfItsOwn) {
  const Finish validated = follow({});
  const Finish plain = follow({.validation = {}});
  EXPECT_EQ(validated.report.loss, 30) << "the mean of the two ranks' states";
  EXPECT_EQ(validated.report.loss, plain.report.loss);
  EXPECT_EQ(validated.report.weights_digest, plain.report.weights_digest);
  EXPECT_NEAR(validated.report.evaluations.back().accuracy, 0.2, 1e-6) << "all ranks score with rank 0's state";
}

TEST(Validation, ExportsTheBestWeightsWithTheirStateAndOtherwiseTheLast) {
  const Scratch folder;
  for (const Finish& finish : {follow({.steps = 9}), follow({.steps = 9, .checkpoints = folder.path()})}) {
    EXPECT_THAT(validated_steps(finish.report), ElementsAre(2, 4, 6, 8, 9));
    EXPECT_EQ(finish.report.best_step, 6);
    EXPECT_EQ(finish.exported_step, 6);
    EXPECT_THAT(finish.exported, ElementsAre(-6, 6));
    EXPECT_THAT(to_text(finish.report), HasSubstr("Best       step 6, of 5 validations: loss 0.0000, accuracy 6.00%"));
    EXPECT_EQ(to_json(report::read_report(nlohmann::json::parse(to_json(finish.report)))), to_json(finish.report));
  }
  EXPECT_EQ(value_in(Weights(folder.path()), "weight"), -6);
  EXPECT_THAT(follow({.steps = 9, .validation = {}}).exported, ElementsAre(-9, 9));
  EXPECT_EQ(follow({.steps = 9, .validation = ValidationOptions{.every_steps = 2, .metric = "accuracy"}}).exported_step,
            9);
  EXPECT_EQ(follow({.validation = ValidationOptions{.every_steps = 2, .lower_is_better = false}}).exported_step, 20);
  EXPECT_EQ(follow({.loss_at = [](float steps) { return steps == 8 ? 5 : NAN; }}).exported_step, 8);
}

TEST(Validation, KeepsTheBestCheckpointAndItsHistoryThroughAnyResumes) {
  const Finish straight = follow({.ranks = 1});
  Dice dice(5);
  for (int trial = 0; trial < 8; ++trial) {
    const Scratch folder;
    const auto save_every = static_cast<std::uint64_t>(dice.between(0, 3));
    Finish resumed;
    for (std::uint64_t steps = 0; steps < 20;) {
      steps = std::min<std::uint64_t>(20, steps + std::uint64_t{2} * dice.between(1, 4));
      resumed = follow({.steps = steps, .checkpoints = folder.path(), .save_every = save_every, .ranks = 1});
    }
    EXPECT_EQ(history_of(resumed.report), history_of(straight.report));
    EXPECT_EQ(resumed.exported, straight.exported);
    EXPECT_THAT(saved_steps(folder.path()), ElementsAre(6, 20));
  }
}

TEST(Validation, OfAStepThatIsAlreadySavedReachesItsCheckpoint) {
  const Scratch folder;
  follow({.steps = 5, .checkpoints = folder.path()});
  EXPECT_THAT(saved_steps(folder.path()), ElementsAre(5));
  folder.write("step-000000005/.ringside-0123", "what a kill leaves of a new state");
  const ValidationOptions rarely{.every_steps = 10};
  const Finish finish = follow({.validation = rarely, .checkpoints = folder.path()});
  EXPECT_THAT(validated_steps(finish.report), ElementsAre(2, 4, 5, 10, 20));
  EXPECT_THAT(finish.exported, ElementsAre(-5, 5));
  follow({.steps = 30, .validation = rarely, .checkpoints = folder.path(), .loss_at = [](float) { return 0.0F; }});
  EXPECT_THAT(saved_steps(folder.path()), ElementsAre(30));
}

TEST(Validation, StopsEarlyAndStaysStoppedUntilItGetsMorePatience) {
  const Scratch folder;
  Course course{.validation = ValidationOptions{.every_steps = 2, .patience = 3}, .checkpoints = folder.path()};
  course.steps = 9;  // Its last validation is not one that was due.
  EXPECT_FALSE(follow(course).report.stopped_early);
  course.steps = 20;
  for (int run = 0; run < 2; ++run) {
    const Report report = follow(course).report;
    EXPECT_EQ(report.steps, 12);
    EXPECT_TRUE(report.stopped_early);
  }
  course.validation->patience = 4;
  EXPECT_EQ(follow(course).report.steps, 14);
}

TEST(Validation, ThatASignalCutShortIsDoneAfterTheResume) {
  const Scratch folder;
  const auto interrupt = [](float steps) {
    if (steps == 6) std::raise(SIGUSR1);
    return std::abs(steps - 6);
  };
  EXPECT_THAT(error_of<Interrupted>([&] { follow({.checkpoints = folder.path(), .ranks = 1, .loss_at = interrupt}); }),
              HasSubstr("saved step 6"));
  const Finish resumed = follow({.checkpoints = folder.path(), .ranks = 1});
  EXPECT_EQ(history_of(resumed.report), history_of(follow({.ranks = 1}).report));
  EXPECT_THAT(saved_steps(folder.path()), ElementsAre(6, 20));
}

TEST(Validation, UnderAnotherCriterionOrNoneLosesNoBestCheckpoint) {
  const Scratch folder;
  follow({.steps = 10, .checkpoints = folder.path()});
  EXPECT_EQ(follow({.steps = 12, .validation = {}, .checkpoints = folder.path()}).exported_step, 12);
  const ValidationOptions capped{.every_steps = 2, .max_batches = 1};
  const Finish finish = follow({.validation = capped, .checkpoints = folder.path()});
  EXPECT_THAT(finish.report.warnings, testing::Contains(HasSubstr("The checkpoint of step 6")));
  EXPECT_EQ(finish.report.evaluations.back().samples, 4);
  EXPECT_THAT(saved_steps(folder.path()), ElementsAre(6, 12, 20));

  std::filesystem::remove_all(folder.path() / "step-000000012");
  const Finish later = follow({.steps = 22, .validation = capped, .checkpoints = folder.path()});
  EXPECT_THAT(later.report.warnings, testing::Contains(HasSubstr("those of step 12 are lost")));
  EXPECT_EQ(later.exported_step, 20);
}

TEST(Validation, OnAPartOfTheSetOrLongAgoIsNotTakenForTheRunsOwnResult) {
  const Scratch folder;
  const Course whole{
      .steps = 8, .validation = ValidationOptions{.every_steps = 2, .patience = 2}, .checkpoints = folder.path()};
  follow(whole);
  const ValidationOptions capped{.every_steps = 2, .max_batches = 1};
  EXPECT_FALSE(follow({.steps = 8, .validation = capped, .checkpoints = folder.path()}).report.evaluation.has_value());
  const Report again = follow(whole).report;
  EXPECT_EQ(again.evaluation.value().samples, 12);
  EXPECT_FALSE(again.stopped_early) << "step 8 is one miss, however often it is scored";
  follow({.steps = 15, .validation = {}, .checkpoints = folder.path()});
  EXPECT_EQ(value_in(Weights(folder.path()), "weight"), -15);
}

TEST(Validation, ByAMetricThatIsUnknownWarnsAndDoesNotStop) {
  class WithoutAccuracy final : public Slope {
   public:
    [[nodiscard]] std::vector<std::string> sums() const override { return {"error"}; }
    [[nodiscard]] Metrics metrics(const Evaluation& /*summed*/) const override { return {{"error", NAN}}; }
  };
  run_ranks({}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(16, 1, 2));
    Loader test(context.device(), std::make_shared<Rows>(16, 1, 2));
    WithoutAccuracy model;
    Trainer trainer(context, model, Sgd{});
    EXPECT_THAT(error_of<InputError>([&] { trainer.validate_with(test, {.metric = "error"}); }),
                HasSubstr("needs lower_is_better"));
    trainer.validate_with(test, {.every_steps = 1, .metric = "error", .lower_is_better = true, .patience = 1});
    for (int step = 0; step < 3; ++step) trainer.step(loader.next());
    EXPECT_FALSE(trainer.should_stop());
    EXPECT_THAT(trainer.report().warnings, testing::Contains(HasSubstr("no weights are the best yet")));
    EXPECT_THAT(error_of([&] { trainer.evaluate([](std::uint64_t) { return Tensors(); }); }),
                HasSubstr("got no samples"));
  });
}

TEST(Validation, WithACapScoresTheSameSamplesEachTimeAndLogsThem) {
  const Scratch folder;
  run_ranks({}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(16, 6, 9), {.global_batch = 4});
    Loader test(context.device(), std::make_shared<Rows>(50, 6, 9), {.global_batch = 4});
    Mlp model({6, 9});
    Trainer trainer(context, model, Sgd{.learning_rate = 0}, {.log_folder = folder.path()});
    EXPECT_THAT(error_of<InputError>([&] { trainer.validate_with(test, {.metric = "f1"}); }),
                HasSubstr("metrics are accuracy, loss, top5_accuracy"));
    trainer.validate_with(test, {.every_steps = 1, .max_batches = 3});
    for (int step = 0; step < 3; ++step) trainer.step(loader.next());
    EXPECT_EQ(trainer.evaluate(test).samples, 50);
    ASSERT_EQ(trainer.evaluations().size(), 3);
    for (const Evaluation& result : trainer.evaluations()) {
      EXPECT_EQ(result.samples, 12);
      EXPECT_EQ(result.loss, trainer.evaluations()[0].loss);
    }
  });
  EXPECT_THAT(read_file(folder.path() / "metrics.jsonl"),
              testing::ContainsRegex(R"("step": 2, [^}]*"evaluation_loss": [^}]*"top5_accuracy": 0)"));
}

}  // namespace
}  // namespace ringside::test
