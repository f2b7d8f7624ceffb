#pragma once

#include <string>
#include <vector>

#include "tools/doctor/libvirt_xml.hpp"

namespace ringside::doctor {

struct AlignedGuest {
  std::string xml{};
  /// What had to change besides the placement.
  std::vector<std::string> notes{};
};

/// Rewrites a domain with a cell for each host node that has one of `gpus`: its vCPUs pinned to whole cores there, its
/// memory bound there, and its devices under an expander bus. The rest of the domain is kept. `gpus` are indices into
/// the host's, and by default those that the domain passes through.
AlignedGuest align_guest(const base::Xml& domain, const topology::Machine& host, std::vector<int> gpus);

}  // namespace ringside::doctor
