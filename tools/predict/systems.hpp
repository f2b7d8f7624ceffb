#pragma once

#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::predict {

std::vector<std::string> system_names();

/// A well-known host, with its usual network cards. "cpu" has no GPU and no card. Throws an `InputError` for a name
/// that is not one of `system_names`.
topology::Machine system_named(const std::string& name);

}  // namespace ringside::predict
