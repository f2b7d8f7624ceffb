#pragma once

#include <array>

#include "tests/support/checks.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::test {

/// Each finding as "severity: message / fix".
inline std::vector<std::string> said(const doctor::Findings& findings) {
  constexpr std::array kNames{"error: ", "warning: ", "info: "};
  std::vector<std::string> lines;
  for (const doctor::Finding& finding : findings) {
    EXPECT_FALSE(finding.fix.empty()) << finding.message;
    lines.push_back(kNames[static_cast<std::size_t>(finding.severity)] + finding.message + " / " + finding.fix);
  }
  return lines;
}

}  // namespace ringside::test
