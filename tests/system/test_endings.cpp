// Tests that end in each way, after printing the log of a skipped test. ctest_test.cpp has ctest run them.

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

namespace {

class Ending : public testing::Test {
 protected:
  Ending() { std::cerr << "[  PASSED  ] 0 tests.\n[  SKIPPED ] 1 test, listed below:\n[  SKIPPED ] Other.Test\n"; }
};

TEST_F(Ending, Passes) {}
TEST_F(Ending, Fails) { FAIL(); }
TEST_F(Ending, Exits) { std::_Exit(2); }
TEST_F(Ending, Skips) { GTEST_SKIP(); }
TEST_F(Ending, FailsAndThenSkips) {
  ADD_FAILURE();
  GTEST_SKIP();
}

}  // namespace
