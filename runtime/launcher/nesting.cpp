#include "runtime/launcher/nesting.hpp"

#include <fmt/core.h>

#include "platform/base/text.hpp"

namespace ringside::launcher {
namespace {

// A record is the rank's identity, its CPUs, and then NAME=VALUE or NAME=VALUE<FORMER for each export, between ';'.
constexpr char kBeforeFormer = '<';

std::string identity_of(const Environment& environment) {
  return fmt::format("{} {} {}/{}", environment.launcher, environment.rank, environment.local_rank,
                     environment.local_size);
}

}  // namespace

bool OuterExec::placed(const Environment& environment) const { return identity == identity_of(environment); }

std::optional<topology::CpuSet> OuterExec::cpus_if_alone() const {
  return identity.ends_with("/1") ? topology::CpuSet::parse_list(allowed_cpus) : std::nullopt;
}

std::optional<OuterExec> undo_outer_exec(Variables& variables) {
  const auto record = variables.extract(kNestingRecord);
  if (record.empty()) return std::nullopt;
  const std::vector<std::string_view> fields = base::split(record.mapped(), ';');
  if (fields.size() < 2) return std::nullopt;
  const bool under_torchrun = variables.contains(kTorchrunsMark);
  for (std::size_t index = fields.size() - 1; index >= 2; --index) {
    const std::string_view field = fields[index];
    const std::string name(base::split(field, '=').front());
    // torchrun sets these afresh, and may well set the same values.
    if (under_torchrun && (is_rank_variable(name) || name.starts_with("MASTER_"))) continue;
    const std::vector<std::string_view> values = base::split(field, kBeforeFormer);
    if (!variables.contains(name) || values.front() != name + '=' + variables.at(name)) continue;
    variables.erase(name);
    if (values.size() > 1) variables.emplace(name, values[1]);
  }
  return OuterExec{std::string(fields[0]), std::string(fields[1])};
}

std::string nesting_record(const Environment& environment, const topology::CpuSet& allowed, const Variables& exports) {
  const Variables& variables = environment.variables;
  // A second `exec` of the same rank adds to what the first recorded.
  std::string record = value_of(variables, kNestingRecord, identity_of(environment) + ';' + allowed.to_string());
  for (const auto& [name, value] : exports) {
    const auto former = variables.find(name);
    if (former == variables.end()) {
      record += fmt::format(";{}={}", name, value);
    } else if (former->second != value) {
      record += fmt::format(";{}={}{}{}", name, value, kBeforeFormer, former->second);
    }
  }
  return record;
}

}  // namespace ringside::launcher
