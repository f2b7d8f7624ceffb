#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"

namespace ringside::test {
namespace {

TEST(MemoryLimit, TooLowIsAnErrorAndNeverAHang) {
  int failures = 0;
  for (const std::string limit : {"--as=", "--data="}) {
    for (int megabytes = 100; megabytes <= 500; megabytes += 40) {
      const Result result = run_command(Words{"timeout", "-s", "KILL", "30", "env", "OPENBLAS_NUM_THREADS=2", "prlimit",
                                              "--core=0", limit + std::to_string(megabytes * 1'000'000)} +
                                        ringside() + Words{"train", "--steps", "2", "--data", "synthetic:shape=8"});
      if (result.status == 0) continue;
      ++failures;
      ASSERT_EQ(result.status, 1) << limit << megabytes << result.err;
      EXPECT_THAT(result.messages("error"), ElementsAre(AllOf(HasSubstr("memory"), HasSubstr("'ulimit -"))));
    }
  }
  EXPECT_GT(failures, 0);
}

}  // namespace
}  // namespace ringside::test
