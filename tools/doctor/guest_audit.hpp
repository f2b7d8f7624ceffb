#pragma once

#include "tools/doctor/finding.hpp"
#include "tools/doctor/libvirt_xml.hpp"

namespace ringside::doctor {

/// Checks that each passed-through GPU's host node, guest cell, vCPUs and memory agree. The domain does not say which
/// devices are GPUs, or where they are, so this needs the host.
Findings check_guest(const Guest& guest, const topology::Machine& host);

}  // namespace ringside::doctor
