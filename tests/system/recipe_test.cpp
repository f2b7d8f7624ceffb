// The commands' side of weights, validation and exports, on the MLP. tests/recipes has the networks.

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

class Recipe : public testing::Test {
 protected:
  void SetUp() override {
    write_pictures(data, "train", 200);
    write_pictures(data, "t10k", 50);
  }

  [[nodiscard]] Words train() const {
    return ringside() + Words{"train", "--data", data.path(), "--global-batch", "40", "--json"};
  }
  [[nodiscard]] nlohmann::json evaluate(const std::string& weights) const {
    return run_command(ringside() + Words{"evaluate", "--weights", weights, "--data", data.path(), "--json"}).json();
  }

  Scratch data;
  Scratch out;
};

TEST_F(Recipe, ValidatingShowsEachResultAndChangesNoWeight) {
  const Words run = mpirun(2) + train() + Words{"--steps", "12", "--transform", "flip,normalize:0.3:0.4"};
  const Result validated = run_command(
      run + Words{"--validate-every", "epoch", "--checkpoint", out.path() / "saved", "--export", out.path() / "tuned"});
  const auto report = validated.json();
  EXPECT_EQ(report["weights_digest"], run_command(run).json()["weights_digest"]);
  ASSERT_EQ(report["evaluations"].size(), 3);
  for (const char* step : {"5", "10"})
    EXPECT_THAT(validated.err, HasSubstr(std::string("validation at step ") + step + ": loss "));
  EXPECT_EQ(report["best_step"], 12);
  for (const char* weights :
       {"tuned", "tuned/model.safetensors", "saved", "saved/step-000000012/weights.safetensors"}) {
    const auto scored = evaluate(out.path() / weights);
    EXPECT_NEAR(scored["loss"], report["evaluation_loss"], 1e-6)
        << "with the run's own normalisation, from " << weights;
    EXPECT_EQ(scored["accuracy"], report["accuracy"]);
    EXPECT_EQ(scored["metrics"], report["metrics"]);
  }
}

TEST_F(Recipe, ACapLeavesTheFinalScoreWholeAndAStallEndsTheRun) {
  const auto report = run_command(train() + Words{"--learning-rate", "0", "--validate-every", "2", "--validate-batches",
                                                  "1", "--patience", "2", "--best-by", "top5_accuracy"})
                          .json();
  EXPECT_EQ(report["steps"], 6);
  EXPECT_EQ(report["stopped_early"], true);
  EXPECT_EQ(report["evaluations"].back()["samples"], 40);
  EXPECT_EQ(report["evaluated"], 50);
}

TEST_F(Recipe, ARunThatFailsLeavesTheEarlierExport) {
  const Words exporting = train() + Words{"--export", out.path(), "--steps", "4"};
  ASSERT_EQ(run_command(exporting).status, 0);
  const std::string sound = read_file(out.path() / "model.safetensors");
  for (const Words& failing : {Words{}, Words{"--non-finite", "skip"}}) {
    EXPECT_EQ(run_command(exporting + Words{"--optimizer", "sgd", "--learning-rate", "1e30"} + failing).status, 1);
    EXPECT_TRUE(read_file(out.path() / "model.safetensors") == sound);
  }
}

TEST_F(Recipe, PatternsMayBeTypedInSeveralWays) {
  const auto digest = [&](const Words& groups) {
    return run_command(train() + Words{"--steps", "1"} + groups).json()["weights_digest"];
  };
  const auto plain =
      digest({"--rate-factor", "layers.0=2", "--rate-factor", "layers.1=2", "--rate-factor", "layers.2=3"});
  EXPECT_NE(digest({}), plain);
  for (const char* text : {"layers.0, layers.1 = 2, layers.2=3", "layers.{0,1}=2,layers.2=3", "*=3,layers.[0,1]=2"})
    EXPECT_EQ(digest({"--rate-factor", text}), plain) << text;
}

TEST_F(Recipe, AHeadThatIsNewAndUntrainedReplacesNoExport) {
  const Words other_classes =
      train() + Words{"--data", "synthetic:classes=12", "--steps", "1", "--checkpoint", out.path() / "saved"};
  const Words exporting{"--export", out.path() / "tuned"};
  ASSERT_EQ(run_command(other_classes + exporting).status, 0);
  const std::string sound = read_file(out.path() / "tuned/model.safetensors");
  const Result result = run_command(train() + Words{"--weights", out.path() / "saved", "--steps", "0"} + exporting);
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("stays, since no step has been taken")));
  EXPECT_TRUE(read_file(out.path() / "tuned/model.safetensors") == sound);
}

TEST_F(Recipe, WhatCannotWorkIsRefusedBeforeTraining) {
  ASSERT_EQ(run_command(train() + Words{"--steps", "0", "--export", out.path()}).status, 0);
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--weights", out.path(), "--export", out.path()}, "would overwrite the weights'"},
      {{"--weights", out.path(), "--save", out.path() / "config.json"}, "would overwrite the weights'"},
      {{"--export", data.path()}, "would become a part of the data"},
      {{"--export", "/proc/tuned"}, "cannot write the export's"},
      {{"--checkpoint", out.path()}, "pass it as --weights"},
      {{"--freeze", "layers.0, fc"}, "'fc' matches no parameter"},
      {{"--rate-factor", "layers.0"}, "such as fc=10"},
      {{"--validate-every", "0"}, "or 'epoch'"},
      {{"--validate-every", "1", "--data", "synthetic"}, "needs a test set"},
      {{"--validate-every", "1", "--best-by", "perplexity"}, "the model's metrics are"},
      {{"--patience", "1"}, "--validate-every"},
      {{"--min-learning-rate", "1e-4"}, "needs --decay"},
      {{"--min-learning-rate", "1", "--decay", "linear"}, "is above"},
      {{"--warmup-epochs", "1", "--warmup-steps", "3"}, "not both"},
      {{"--beta2", "1"}, "beta2 must be from 0 to below 1"},
      {{"--beta1", "0.8", "--optimizer", "sgd"}, "need --optimizer adamw"},
      {{"--label-smoothing", "1.5"}, "label smoothing must be"}};
  for (const auto& [options, cause] : cases) {
    const Result result = run_command(train() + options);
    EXPECT_EQ(result.status, 2) << result.err;
    EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(cause)));
    EXPECT_THAT(result.err, Not(HasSubstr("samples/s")));
  }
}

TEST_F(Recipe, ScaleValidatesAndPassesOnEveryRepeatOfAnOption) {
  const Words scale{"scale", "--ranks", "1", "--repeats", "2", "--steps", "3", "--data", data.path(), "--json"};
  const auto study = run_command(ringside() + scale + Words{"--validate-every", "2", "--export", out.path()}).json();
  EXPECT_EQ(study["runs"][0]["report"]["evaluations"].size(), 2);
  EXPECT_TRUE(std::filesystem::exists(out.path() / "ranks-1-run-1/model.safetensors"));
  const Result result =
      run_command(ringside() + Words{"scale", "--ranks", "1", "--repeats", "1", "--steps", "2", "--data", "synthetic",
                                     "--freeze", "fc", "--freeze", "layers.0"});
  EXPECT_THAT(result.err, HasSubstr("'fc' matches no parameter"));
}

}  // namespace
}  // namespace ringside::test
