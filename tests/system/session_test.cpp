// A program that keeps its own `main`, and takes Ringside's messages and exits for itself.

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

Result own_main(int ranks, const std::string& name) {
  const Words launcher = ranks > 1 ? mpirun(ranks) + Words{"--mca", "orte_allowed_exit_without_sync", "1"} : Words{};
  return run_command(launcher + Words{built("tests/own_main"), name});
}

int times_said(const Result& result, const std::string& text) {
  int times = 0;
  for (std::size_t at = 0; (at = result.out.find(text, at)) != std::string::npos; ++at) ++times;
  return times;
}

/// The program has outlived its session on every rank, and the library has written nothing by itself.
void expect_survival(const Result& result, int ranks) {
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(times_said(result, "still alive"), ranks) << result.out;
  EXPECT_THAT(result.err, Not(HasSubstr("ringside")));
}

TEST(OwnMain, TrainsAndReadsTheMedianStepTimeFromTheReport) {
  const Result result = own_main(2, "train");
  expect_survival(result, 2);
  EXPECT_EQ(times_said(result, "logged: Trained    8 steps, 64 samples"), 1) << result.out;
  const std::size_t start = result.out.find("{\n");
  const auto report = nlohmann::json::parse(result.out.substr(start, result.out.find("\n}\n") + 2 - start));
  EXPECT_THAT(result.out,
              HasSubstr("median " + std::to_string(report.at("step_seconds").at("median").get<double>() * 1e9)));
}

TEST(OwnMain, ConnectsTheRingInItsFirstCollective) {
  const Result result = own_main(3, "sum");
  expect_survival(result, 3);
  EXPECT_EQ(times_said(result, "sum 3.0"), 3) << result.out;
}

TEST(OwnMain, ASessionThatIsLeftOpenClosesItself) {
  const Result result = own_main(2, "forget");
  expect_survival(result, 2);
  EXPECT_EQ(result.out, "still alive\nstill alive\n");
}

TEST(OwnMain, OneRanksFailureIsLoggedOnceAndThrownOnAll) {
  const Result result = own_main(3, "fail");
  expect_survival(result, 3);
  EXPECT_EQ(times_said(result, "logged error: rank 2 on "), 1) << result.out;
  EXPECT_EQ(times_said(result, "failed 2: rank 2 on "), 3) << result.out;
}

TEST(OwnMain, AnExceptionThatLeavesTheSessionFailsTheOtherRanks) {
  const Result result = own_main(2, "unwind");
  expect_survival(result, 2);
  EXPECT_EQ(times_said(result, "caught the program's own"), 1) << result.out;
  EXPECT_EQ(times_said(result, "failed 1: rank 1 on "), 1) << result.out;
}

TEST(OwnMain, ARefusedOptionThrowsFromTheConstructor) {
  for (const int ranks : {1, 2}) {
    const Result result = own_main(ranks, "refused");
    expect_survival(result, ranks);
    EXPECT_EQ(times_said(result, "logged error: "), 1) << result.out;
    EXPECT_EQ(times_said(result, "failed 2: the timeout must be positive"), ranks) << result.out;
  }
}

TEST(OwnMain, ATimeoutGoesToTheExitHookAndTheWaitThenThrows) {
  const Result result = own_main(2, "late");
  expect_survival(result, 2);
  EXPECT_EQ(times_said(result, "logged error: "), 1) << result.out;
  EXPECT_EQ(times_said(result, "hook 1"), 2) << result.out;
  EXPECT_EQ(times_said(result, "failed 1: rank 1 on "), 2) << result.out;
}

TEST(OwnMain, ACollectiveThatAFailedRankHasLeftThrowsOnceTheExitHookReturns) {
  const Result result = own_main(2, "abandoned");  // Its own deadline is an hour away.
  expect_survival(result, 2);
  EXPECT_EQ(times_said(result, "logged error: rank 1 on "), 1) << result.out;
  EXPECT_EQ(times_said(result, "hook 2"), 2) << result.out;
  EXPECT_EQ(times_said(result, "caught "), 1) << result.out;
}

TEST(OwnMain, AnotherRanksFailureKeepsItsCauseWhenItLeavesTheSessionAsAnException) {
  const Result result = own_main(2, "unconnected");
  expect_survival(result, 2);
  EXPECT_EQ(times_said(result, "logged error: rank 1 on "), 1) << result.out;
  EXPECT_EQ(times_said(result, "caught rank 1 on "), 1) << result.out;
  EXPECT_EQ(times_said(result, "hook"), 0) << result.out;
}

TEST(Plugins, OneThatIsMissingOrOfAnotherVersionIsNamed) {
  const Scratch copy;
  for (const char* folder : {"bin", "libexec"}) std::filesystem::copy(built(folder), copy.path() / folder);
  copy.write("lib/libringside_openblas.so", read_file(built("lib/libringside_openblas.so")));  // For the MLP.
  const Words train =
      mpirun(1) + Words{copy.path() / "bin/ringside", "train", "--data=synthetic:samples=64", "--steps=1"};
  EXPECT_THAT(run_command(train).err, HasSubstr("a job under mpirun needs MPI, but Ringside was built without it"));
  EXPECT_EQ(run_command({copy.path() / "bin/ringside", "train", "--data=synthetic:samples=64", "--steps=1"}).status, 0)
      << "a lone rank needs no MPI";

  const std::string plugin = read_file(built("lib/libringside_mpi.so"));
  const std::string version(RINGSIDE_VERSION "\0", sizeof RINGSIDE_VERSION);
  static_cast<void>(copy.write("lib/libringside_mpi.so", replaced(plugin, version, '9' + version.substr(1))));
  const Result result = run_command(train);
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("libringside_mpi.so is from another version of Ringside (9"));
}

}  // namespace
}  // namespace ringside::test
