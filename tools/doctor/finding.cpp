#include "tools/doctor/finding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"

namespace ringside::doctor {
namespace {

/// By `Severity`.
constexpr std::array<std::string_view, 3> kSeverities{"error", "warning", "info"};

std::string_view name_of(Severity severity) { return kSeverities.at(static_cast<std::size_t>(severity)); }

}  // namespace

std::string gpus_named(const std::vector<std::string>& labels) {
  return fmt::format("GPU{} {}", labels.size() == 1 ? "" : "s", fmt::join(labels, ", "));
}

std::string finding_text(const Finding& finding) {
  return fmt::format("{}: {}\n  fix: {}\n", name_of(finding.severity), base::printable(finding.message),
                     base::printable(finding.fix));
}

void to_json(nlohmann::json& json, const Finding& finding) {
  json = {{"severity", name_of(finding.severity)}, {"message", finding.message}, {"fix", finding.fix}};
}

void from_json(const nlohmann::json& json, Finding& finding) {
  const auto* name = std::ranges::find(kSeverities, json.at("severity").get<std::string>());
  finding = {static_cast<Severity>(name - kSeverities.begin()), json.at("message"), json.at("fix")};
}

}  // namespace ringside::doctor
