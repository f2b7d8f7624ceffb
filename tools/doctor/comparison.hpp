#pragma once

#include "platform/topology/machine/machine.hpp"
#include "tools/doctor/finding.hpp"

namespace ringside::doctor {

/// What a host lacks that a known good one has. Only what both descriptions state is compared, and to have more is no
/// fault.
Findings compare_machines(const topology::Machine& host, const topology::Machine& good);

/// Makes a note of each problem that the known good host has as well, since that is how they are built.
void excuse_shared(Findings& findings, const Findings& of_good_host);

}  // namespace ringside::doctor
