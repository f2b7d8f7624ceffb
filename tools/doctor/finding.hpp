#pragma once

#include <string>
#include <vector>

namespace ringside::doctor {

/// From the gravest down. An error is a description that is wrong, a warning costs speed or may stop a run, and a
/// note is only worth knowing.
enum class Severity { kError, kWarning, kInfo };

struct Finding {
  Severity severity;
  std::string message;
  std::string fix;
};

using Findings = std::vector<Finding>;

inline void warn(Findings& findings, const std::string& message, const std::string& fix) {
  findings.push_back({Severity::kWarning, message, fix});
}

inline void append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

}  // namespace ringside::doctor
