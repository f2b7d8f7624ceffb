#pragma once

#include <string>
#include <vector>

#include "tools/doctor/outliers.hpp"

namespace ringside::doctor {

/// The names of the hosts that have an error or a warning.
std::vector<std::string> hosts_to_drain(const std::vector<HostResult>& hosts);

/// A row for each host, and then each finding once, under the hosts that have it.
std::string hosts_text(const std::vector<HostResult>& hosts);
std::string hosts_json(const std::vector<HostResult>& hosts);

}  // namespace ringside::doctor
