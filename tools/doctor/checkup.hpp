#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/doctor/process_audit.hpp"

namespace ringside::doctor {

/// What `doctor` is to look at. With no process and no domain, that is the host.
struct CheckupRequest {
  /// Empty for this host.
  std::string machine_file{};
  std::string nccl_file{};
  std::string libvirt_file{};
  std::optional<int> pid{};
};

struct Checkup {
  /// The gravest first.
  Findings findings{};
  std::vector<ProcessState> processes{};
};

Checkup examine(const CheckupRequest& request);

}  // namespace ringside::doctor
