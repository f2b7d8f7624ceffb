#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

TEST(DataCommands, CheckListsEveryProblemAndDumpWritesWhatAModelSees) {
  const Scratch folder;
  const fs::path data = folder.path() / "data";
  const fs::path out = folder.path() / "out";
  put_file(folder, "data/a/1.png", flat_image(51));
  put_file(folder, "data/b/1.png", flat_image(102, 5, 3));
  const Words dump =
      ringside() + Words{"data", "dump", "--transform", "resize:1x2,grey,fp32", data, "--out", out, "--json"};
  EXPECT_EQ(run_command(dump).json()["samples"], 2);
  EXPECT_THAT(read_sample<float>(*open_dataset(out), 1),
              testing::Pair(ElementsAre(testing::FloatEq(0.4F), testing::FloatEq(0.4F)), ElementsAre(1)));
  EXPECT_THAT(read_sample(*open_dataset(out / "contact-sheet.png", {.transform = "grey"}), 0).first,
              ElementsAre(51, 51, 255, 255, 102, 102));
  EXPECT_THAT(run_command(ringside() + Words{"data", "dump", out, "--out", out}).err,
              HasSubstr("would overwrite the data"));
  EXPECT_THAT(run_command(ringside() + Words{"data", "check", data, "--json"}).json()["bad"], IsEmpty());

  put_file(folder, "data/a/\x1b[2J\xff.jpg", "");
  put_file(folder, "data/b/2.jpg", "<html>");
  const Result checked = run_command(ringside() + Words{"data", "check", "--json", data});
  EXPECT_EQ(checked.status, 1);
  const auto bad = nlohmann::json::parse(checked.out)["bad"];
  ASSERT_EQ(bad.size(), 2);
  EXPECT_THAT(bad[0]["problem"].get<std::string>(), HasSubstr("a/?[2J?.jpg: it is empty"));
  EXPECT_EQ(bad[1]["file"], (data / "b/2.jpg").string());
  EXPECT_EQ(run_command(dump).status, 2);
  EXPECT_EQ(open_dataset(out)->size(), 2) << "a failed dump leaves the earlier one";
  EXPECT_EQ(run_command(dump + Words{"--skip-damaged", "2"}).json()["bad"].size(), 2);
  for (const Words& wrong : {Words{"data"}, Words{"data", "check"}, Words{"data", "check", "/no/such"},
                             Words{"data", "dump", data}, Words{"bench", "loader"}}) {
    EXPECT_EQ(run_command(ringside() + wrong).status, 2);
  }
}

TEST(DataCommands, BenchCountsEachSampleOnceAnEpochOnAnyRanks) {
  for (const Words& launcher : {Words{}, mpirun(2)}) {
    const auto result = run_command(launcher + ringside() +
                                    Words{"bench", "loader", "--data", "synthetic:samples=21", "--transform",
                                          "cifar-train", "--batch", "4", "--workers", "2", "--epochs", "3", "--json"})
                            .json();
    EXPECT_EQ(result["samples"], 63);
    EXPECT_GT(result["samples_per_second"], 0);
    EXPECT_EQ(result["ranks"][0]["epochs"].size(), 3);
  }
}

}  // namespace
}  // namespace ringside::test
