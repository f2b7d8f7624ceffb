#pragma once

// `ringside exec` leaves a record of what it did in RINGSIDE_SEAT, so that a later one can tell those variables from
// the user's.

#include <optional>
#include <string>

#include "platform/topology/machine/cpu_set.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

constexpr const char* kNestingRecord = "RINGSIDE_SEAT";

/// An `exec` whose command has led to this process.
struct OuterExec {
  /// Whether it placed this very rank.
  [[nodiscard]] bool placed(const Environment& environment) const;
  /// Its CPUs, if it had the host to itself.
  [[nodiscard]] std::optional<topology::CpuSet> cpus_if_alone() const;

  std::string identity;
  std::string allowed_cpus;
};

/// Puts back the variables as they were before an outer `exec`, whose own would be stale under a launcher that its
/// command has started. Empty if there was none.
std::optional<OuterExec> undo_outer_exec(Variables& variables);

/// The record of an `exec` that sets `exports`.
std::string nesting_record(const Environment& environment, const topology::CpuSet& allowed, const Variables& exports);

}  // namespace ringside::launcher
