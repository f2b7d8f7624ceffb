#include "platform/base/environment.hpp"

#include <unistd.h>

#include <cstdlib>

#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

TEST(Variables, AScopedOneGivesBackWhatWasThere) {
  base::set_variable("RINGSIDE_TEST_A", "own");
  {
    const base::ScopedVariable replacing("RINGSIDE_TEST_A", "other");
    const base::ScopedVariable adding("RINGSIDE_TEST", "");
    EXPECT_STREQ(std::getenv("RINGSIDE_TEST_A"), "other");
    EXPECT_STREQ(std::getenv("RINGSIDE_TEST"), "");
  }
  EXPECT_STREQ(std::getenv("RINGSIDE_TEST_A"), "own");
  EXPECT_EQ(base::get_variable("RINGSIDE_TEST"), std::nullopt);
}

TEST(Variables, AReaderThatIsWalkingTheEnvironmentKeepsAWholeOne) {
  base::set_variable("RINGSIDE_TEST_B", "first");
  char** const walked = environ;
  std::vector<std::string> before;
  for (char** entry = walked; *entry != nullptr; ++entry) before.emplace_back(*entry);
  for (int index = 0; index < 100; ++index) base::set_variable("RINGSIDE_TEST_" + std::to_string(index), "x");
  base::set_variable("RINGSIDE_TEST_B", std::nullopt);
  EXPECT_EQ(std::vector<std::string>(walked, walked + before.size()), before);
  EXPECT_EQ(walked[before.size()], nullptr);
}

}  // namespace
}  // namespace ringside::test
