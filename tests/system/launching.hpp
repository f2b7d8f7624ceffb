#pragma once

#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/commands.hpp"

namespace ringside::test {

inline Words exec(const Words& options = {}) { return ringside() + Words{"exec"} + options + Words{"--"}; }
inline Words run(int ranks, const Words& options = {}) {
  return ringside() + Words{"run", "-n", std::to_string(ranks)} + options + Words{"--"};
}
inline Words shell(const std::string& script) { return {"sh", "-c", script}; }

/// The output of a command that should succeed.
inline Words lines_of(const Words& command) {
  const Result result = run_command(command);
  EXPECT_EQ(result.status, 0) << result.err;
  Words lines;
  std::istringstream text(result.out);
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

}  // namespace ringside::test
