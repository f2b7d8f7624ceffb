#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

TEST(Ctest, JudgesATestByHowItEndsWhateverItPrints) {
  const Scratch folder;
  folder.write("CTestTestfile.cmake", "include([[" + source("tests/support/discover_tests.cmake") + "]])\n" +
                                          "add_tests_of([[" + built("tests/test_endings") + "]] unit)\n" +
                                          "add_tests_of([[" + built("tests/not_built") + "]] unit)\n");
  const Result result = run_command({"ctest", "--test-dir", folder.path()});
  EXPECT_NE(result.status, 0);
  for (const char* line : {"Passes [. ]*Passed", "Fails [.* ]*Failed", "Exits [.* ]*Failed", "Skips [.* ]*Skipped",
                           "FailsAndThenSkips [.* ]*Failed", "not_built.ListsItsTests [.* ]*Failed"})
    EXPECT_THAT(result.out, testing::ContainsRegex(line));
}

}  // namespace
}  // namespace ringside::test
