#include <regex>

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

class Torch : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(built("lib/libringside_torch_models.so")))
      GTEST_SKIP() << "this build has no LibTorch";
  }

  static nlohmann::json train(int ranks, const Words& options) {
    return run_command(mpirun(ranks) + ringside() + Words{"train", "--json", "--cores-per-rank", "1"} + options).json();
  }

  Scratch folder;
};

TEST_F(Torch, AResNetResumesBitForBitWithItsStatistics) {
  write_pictures(folder, "train", 9);  // An epoch ends with one sample for one rank, and none for the other.
  write_pictures(folder, "t10k", 6);
  const Words resnet{"--model", "resnet18", "--data", folder.path(), "--global-batch", "8", "--optimizer", "sgd"};
  const auto straight = train(2, resnet + Words{"--steps", "3"});
  for (const char* steps : {"1", "3"}) {
    const auto resumed = train(2, resnet + Words{"--steps", steps, "--checkpoint", folder.path() / "saved"});
    EXPECT_EQ(resumed.at("weights_digest") == straight.at("weights_digest"), steps[0] == '3');
    EXPECT_EQ(resumed.at("evaluation_loss") == straight.at("evaluation_loss"), steps[0] == '3');
  }
}

TEST_F(Torch, TheTinyGptLearnsAlikeOnOneAndTwoRanks) {
  std::string text;
  for (int line = 0; line < 100; ++line) text += "to and fro, to and fro\n";
  const Words gpt{"--model",           "gpt2-tiny", "--data",         folder.write("text.txt", text),
                  "--sequence-length", "16",        "--global-batch", "4",
                  "--steps",           "15",        "--optimizer",    "sgd",
                  "--learning-rate",   "0.05",      "--clip-norm",    "1"};
  const double alone = train(1, gpt).at("loss");
  EXPECT_LT(alone, 3) << "from log 256, which is 5.5";
  EXPECT_NEAR(train(2, gpt + Words{"--accumulate", "2"}).at("loss"), alone, 1e-3);
  EXPECT_THAT(run_command(ringside() + Words{"train", "--model", "gpt2-tiny"}).messages("error"),
              ElementsAre(HasSubstr("needs tokens or text")));
}

TEST_F(Torch, AResNetTakesPhotosInItsOwnLayoutAndResumesInAnother) {
  Dice dice(4);
  for (const char* name : {"cat/1", "cat/2", "cat/3", "dog/1", "dog/2", "dog/3"}) {
    std::string pixels;
    while (pixels.size() < std::size_t{40} * 30 * 3) pixels += static_cast<char>(dice.between(0, 255));
    std::filesystem::create_directories((folder.path() / "photos" / name).parent_path());
    folder.write(std::string("photos/") + name + ".ppm", "P6 40 30 255\n" + pixels);
  }
  const Words resnet{"--model",        "resnet18", "--data",      folder.path() / "photos", "--optimizer", "sgd",
                     "--global-batch", "6",        "--transform", "flip,normalize"};
  const Words saving{"--checkpoint", folder.path() / "saved"};
  const double exact = train(1, resnet + Words{"--steps", "1"}).at("loss");
  const auto rounded = train(1, resnet + saving + Words{"--steps", "1", "--precision", "bf16"});
  EXPECT_NEAR(rounded.at("loss"), exact, 0.05 * exact);
  EXPECT_NE(rounded.at("loss"), exact);
  EXPECT_EQ(rounded.at("fused"), false);
  EXPECT_EQ(rounded.at("replayed_steps"), 0);
  EXPECT_EQ(rounded.at("tf32"), false);
  const Result resumed = run_command(ringside() + Words{"train", "--steps", "3"} + resnet + saving);
  EXPECT_THAT(resumed.out, AllOf(HasSubstr("after resuming at step 1"), HasSubstr("with the warm-up of 1 step in"),
                                 HasSubstr("Path       plain layers, 0 steps replayed, TF32 off")))
      << resumed.err;
}

TEST_F(Torch, APathThatCannotBeTakenOrThatRanksDifferOnIsAnError) {
  const Words gpt = ringside() + Words{"train", "--model", "gpt2-tiny", "--data", "synthetic:tokens=8,classes=9"};
  const std::vector<std::pair<Words, std::string>> cases{
      {gpt + Words{"--replay", "on"}, "--replay on: replay needs a CUDA GPU"},
      {gpt + Words{"--fused", "on"}, "--fused on needs --precision bf16"},
      {gpt + Words{"--fused", "on", "--precision", "bf16"}, "--fused on: fused layers need"},
      {ringside() + Words{"train", "--replay", "on"}, "need a LibTorch model"},
      {mpirun(1) + gpt + Words{"--fused", "off", ":", "-np", "1"} + gpt, "--fused"}};
  for (const auto& [command, cause] : cases) {
    const Result result = run_command(command);
    EXPECT_EQ(result.status, 2) << result.err;
    EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(cause)));
  }
}

/// A process loads one library of each name, so the first to ask must find the copy that LibTorch was built with.
TEST_F(Torch, EveryBackEndTakesLibTorchsOwnCudaLibraries) {
  const auto found_by = [](const std::string& plug_in, const std::string& name) {
    const std::string listing = run_command({"ldd", built("lib/libringside_" + plug_in + ".so")}).out;
    std::smatch match;
    std::regex_search(listing, match, std::regex("\tlib" + name + R"(\.so\S* => (/.*) \()"));
    return match.empty() ? std::filesystem::path() : std::filesystem::canonical(match.str(1));
  };
  if (!std::filesystem::exists(built("torch-version"))) GTEST_SKIP() << "this LibTorch has no CUDA";
  for (const auto& [plug_in, name] :
       {std::pair{"cuda", "cudart"}, {"cuda", "cublas"}, {"nccl", "nccl"}, {"fused_kernels", "cudart"}}) {
    EXPECT_FALSE(found_by(plug_in, name).empty()) << name;
    EXPECT_EQ(found_by(plug_in, name), found_by("torch_models", name)) << plug_in;
  }
}

TEST_F(Torch, TheExampleRuns) {
  write_pictures(folder, "train", 300);
  const Result result = run_command(mpirun(2) + Words{built("examples/train_torch"), folder.path()});
  EXPECT_THAT(result.out, AllOf(testing::StartsWith("Trained    2 steps, 300 samples"), Not(HasSubstr("differ"))))
      << result.err;
}

TEST_F(Torch, TheTaggerLearnsAlikeOnOneAndThreeRanks) {
  std::vector<double> scores;
  for (const int ranks : {1, 3}) {
    const Result result = run_command(mpirun(ranks) + Words{built("examples/tag_tokens")});
    std::smatch match;
    ASSERT_TRUE(std::regex_search(result.out, match, std::regex(R"(Best .*, f1 (0\.\d+))")))
        << result.out << result.err;
    scores.push_back(std::stod(match[1]));
  }
  EXPECT_GT(scores[0], 0.95);
  EXPECT_NEAR(scores[1], scores[0], 0.002);
}

TEST_F(Torch, TheExampleValidatesAndResumesBitForBit) {
  write_pictures(folder, "train", 257);
  write_pictures(folder, "t10k", 21);
  const auto outcome = [&](const char* saved, const char* epochs) {
    const Result result =
        run_command(mpirun(2) + Words{built("examples/train_torch"), folder.path(), folder.path() / saved, epochs});
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  };
  const auto line = [](const std::string& text, const char* start) {
    const std::size_t at = text.find(start);
    return text.substr(at, text.find('\n', at) - at);
  };
  const std::string straight = outcome("straight", "2");
  EXPECT_THAT(outcome("broken", "1"), HasSubstr("1 step, 256 samples"));
  EXPECT_THAT(outcome("broken", "2"),
              AllOf(testing::StartsWith(line(straight, "Epoch 2")), HasSubstr(line(straight, "Weights"))));
}

}  // namespace
}  // namespace ringside::test
