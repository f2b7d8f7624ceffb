// What a run keeps when its streams, its files or its arithmetic fail, and when a signal comes at an awkward time.

#include "platform/storage/npy.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

class Outcomes : public testing::Test {
 protected:
  /// Runs a script in the folder, in which "$@" is a short training run.
  [[nodiscard]] Result in_shell(const std::string& script, const Words& options = {}) const {
    return run_command(Words{"bash", "-c", R"(cd "$0" || exit; )" + script, folder.path()} + ringside() +
                       Words{"train", "--data", "synthetic:shape=8", "--steps", "40"} + options);
  }
  [[nodiscard]] bool has(const char* name) const { return std::filesystem::exists(folder.path() / name); }
  [[nodiscard]] std::string text_of(const char* name) const { return read_file(folder.path() / name); }

  Scratch folder;
};

TEST_F(Outcomes, SurviveAStreamThatIsClosedBrokenOrFull) {
  const std::string broken = "mkfifo pipe; exec 5<>pipe 6>pipe 5<&-; ";
  const std::string stalled =
      "mkfifo pipe; exec 5<>pipe 6>pipe; dd if=/dev/zero of=pipe oflag=nonblock bs=4096 2>/dev/null; ";
  for (const auto& [script, status] : std::vector<std::pair<std::string, int>>{{R"("$@" 2>&-)", 0},
                                                                               {R"("$@" 2>/dev/full)", 0},
                                                                               {broken + R"("$@" 2>&6)", 0},
                                                                               {stalled + R"("$@" 2>&6)", 0},
                                                                               {R"("$@" >&-)", 1},
                                                                               {R"("$@" >/dev/full)", 1},
                                                                               {broken + R"("$@" >&6)", 1}}) {
    EXPECT_EQ(
        in_shell("rm -rf ./*; " + script, {"--log", "log", "--checkpoint", "saved", "--save", "report.json"}).status,
        status)
        << script;
    EXPECT_TRUE(has("saved/step-000000040") && has("report.json")) << script;
    const std::string metrics = text_of("log/metrics.jsonl");
    EXPECT_EQ(std::count(metrics.begin(), metrics.end(), '\n'), 40) << script;
    EXPECT_EQ(text_of("saved/.lock"), "") << script;
  }
}

TEST_F(Outcomes, ALimitOnFilesIsAnErrorForACheckpointAndAWarningForALog) {
  const Result saving = in_shell(R"(ulimit -f 100; "$@")", {"--checkpoint", "saved"});
  EXPECT_EQ(saving.status, 1);
  EXPECT_THAT(saving.messages("error"), ElementsAre(HasSubstr("cannot save the checkpoint of step 40")));
  const Result logging = in_shell(R"(set -o pipefail; (ulimit -f 3; "$@" 2>&1) | cat)", {"--log", "log"});
  EXPECT_EQ(logging.status, 0);
  EXPECT_THAT(logging.out, HasSubstr("ringside: warning: the metrics in log are incomplete"));
  EXPECT_THAT(text_of("log/metrics.jsonl"), testing::EndsWith("}\n"));
}

TEST_F(Outcomes, NeverReplaceTheDataOrWhatAStreamHolds) {
  write_pictures(folder, "train", 20);
  const std::string labels = text_of("train-labels-idx1-ubyte");
  for (const Words& options :
       {Words{"--save", "train-labels-idx1-ubyte"}, Words{"--trace", "a.json", "--save", "./a.json"}})
    EXPECT_EQ(in_shell(R"("$@")", Words{"--data", "."} + options).status, 2);
  EXPECT_EQ(text_of("train-labels-idx1-ubyte"), labels);
  folder.write("all.log", "earlier\n");
  EXPECT_EQ(in_shell(R"("$@" --save all.log >>all.log)").status, 2);
  EXPECT_EQ(in_shell(R"("$@" --save /dev/stdout >>all.log)").status, 0);
  EXPECT_THAT(text_of("all.log"), AllOf(testing::StartsWith("earlier\nTrained"), testing::EndsWith("}\n")));
}

TEST_F(Outcomes, ADumpReplacesOnlyAnEarlierDump) {
  write_pictures(folder, "data/train", 20);
  const auto dump = [&](const char* out) {
    return run_command(ringside() + Words{"data", "dump", folder.path() / "data", "--out", folder.path() / out});
  };
  EXPECT_THAT(dump("data/seen").err, HasSubstr("would become a part of the data"));
  EXPECT_FALSE(has("data/seen"));
  folder.write("theirs/targets.npy", "\x93NUMPY\1");
  EXPECT_THAT(dump("theirs").err, HasSubstr("is not from an earlier dump"));
  folder.write("art/contact-sheet.png", "theirs");
  EXPECT_THAT(dump("art").err, HasSubstr("is not from an earlier dump"));
  EXPECT_EQ(dump("seen").status, 0);
  EXPECT_EQ(dump("seen").status, 0);
}

TEST_F(Outcomes, NeverReplaceAnInputThatNoOptionNames) {
  write_pictures(folder, "train", 20);
  write_pictures(folder, "test", 20);
  folder.write("topo.conf", "SwitchName=s Nodes=n1");
  folder.write("program", "exit 0");
  for (const char* name : {"images/a/1.pgm", "images/b/1.pgm"}) folder.write(name, "P5 1 1 255 x");
  for (const auto& [script, refusal] : std::map<std::string, std::string>{
           {R"("$1" scale --data train --save test-labels-idx1-ubyte)", "would overwrite the data"},
           {R"("$@" --data train --evaluate no --save test-labels-idx1-ubyte)", "would overwrite the data"},
           {R"("$1" scale --save program -- ./program)", "would overwrite the program"},
           {R"(RINGSIDE_FABRIC=topo.conf "$1" scale --csv topo.conf)", "would overwrite RINGSIDE_FABRIC"},
           {R"(RINGSIDE_FABRIC=topo.conf "$@" --save topo.conf)", "would overwrite RINGSIDE_FABRIC"},
           {R"("$@" --data images --save images/new/report.json)", "would become a part of the data"},
           {R"("$1" run -n 1 -- "$@" --save all.log >>all.log)", "is where this run prints"}})
    EXPECT_THAT(in_shell(script).messages("error"), ElementsAre(HasSubstr(refusal))) << script;
}

TEST_F(Outcomes, ARunWithNothingLeftToDoReplacesNoResultAndHidesNoDivergence) {
  const Words outputs{"--checkpoint", "saved", "--save", "report.json", "--trace", "trace.json"};
  ASSERT_EQ(in_shell(R"("$@")", outputs).status, 0);
  const std::string results = text_of("report.json") + text_of("trace.json");
  EXPECT_THAT(in_shell(R"("$@" --steps 10)", outputs).messages("warning"), ElementsAre(HasSubstr("past step 10")));
  EXPECT_TRUE(has("report.no-steps.json"));
  const Result diverged =
      in_shell(R"("$1" run -n 1 --restarts 1 -- "$@" --steps 60 --learning-rate 1e30 --non-finite skip)", outputs);
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.messages("error"),
              ElementsAre(HasSubstr("nothing was learnt"), HasSubstr("seems to have diverged")));
  EXPECT_EQ(text_of("report.json") + text_of("trace.json"), results);
}

TEST_F(Outcomes, ARunThatSkipsAllItsStepsFailsAndLeavesTheGoodReport) {
  const std::vector<float> inputs(4, NAN);
  folder.write("data/inputs.npy", storage::npy_header(DataType::kFloat32, {2, 2}) +
                                      std::string(reinterpret_cast<const char*>(inputs.data()), 16));
  folder.write("data/targets.npy", storage::npy_header(DataType::kUint8, {2}) + "\1\2");
  folder.write("report.json", "good");
  const Result result =
      in_shell(R"("$@")", {"--data", "data", "--steps", "3", "--non-finite", "skip", "--save", "report.json"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("the last 3 steps had gradients that were not finite")));
  EXPECT_EQ(text_of("report.json"), "good");
  EXPECT_EQ(nlohmann::json::parse(text_of("report.failed.json")).at("skipped_steps"), 3);
  EXPECT_THAT(
      in_shell(R"("$@")", {"--data", "synthetic:shape=2,type=float32", "--validation-data", "data"}).messages("error"),
      ElementsAre(AllOf(HasSubstr("the test set cannot be used"), HasSubstr("NaN"))));
}

TEST_F(Outcomes, ASignalBeforeTheFirstStepSavesAfterIt) {
  // The signal is already waiting when the program starts.
  const Result result = in_shell(R"(exec env --block-signal=USR1 sh -c 'kill -USR1 $$; exec "$@"' sh "$@")",
                                 {"--json", "--checkpoint", "saved"});
  EXPECT_EQ(result.json().at("interrupted"), true);
  EXPECT_TRUE(has("saved/step-000000001"));
}

TEST_F(Outcomes, ASignalEndsAnEvaluation) {
  const Result result =
      in_shell(R"("$@" 2>err & until grep -qs scoring err; do sleep 0.01; done; kill $!; wait $!)",
               {"--json", "--checkpoint", "saved", "--validation-data", "synthetic:shape=8,samples=8000000"});
  EXPECT_EQ(result.json().at("interrupted"), true);
  EXPECT_EQ(result.json().at("evaluated"), 0);
  EXPECT_THAT(text_of("err"), HasSubstr("got SIGTERM: saved step 40"));
}

TEST_F(Outcomes, AFileThatHangsIsNamed) {
  for (const char* name : {"data/a/1.ppm", "data/b/hangs.ppm"}) folder.write(name, "P6 1 1 255\nabc");
  const Result result =
      in_shell("LD_PRELOAD='" + built("tests/libhanging_reads.so") + R"(' "$@")", {"--data", "data", "--timeout", "1"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("reading data/b/hangs.ppm")));
}

}  // namespace
}  // namespace ringside::test
