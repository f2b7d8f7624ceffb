#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace ringside::doctor {

/// From the gravest down. An error is a broken part or a wrong description, a warning costs speed or may stop a run,
/// and a note is only worth knowing.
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

inline void note(Findings& findings, const std::string& message, const std::string& fix) {
  findings.push_back({Severity::kInfo, message, fix});
}

inline bool is_problem(const Finding& finding) { return finding.severity != Severity::kInfo; }

inline void append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

/// "GPU 0", or "GPUs 0, 1".
std::string gpus_named(const std::vector<std::string>& labels);

/// Two lines: the severity and the message, and then the fix.
std::string finding_text(const Finding& finding);

void to_json(nlohmann::json& json, const Finding& finding);
void from_json(const nlohmann::json& json, Finding& finding);

}  // namespace ringside::doctor
