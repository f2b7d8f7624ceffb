#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// A machine arranged for showing.
struct MachineTree {
  enum class Kind { kMachine, kSocket, kNode, kBridge, kGpu, kNic };

  Kind kind = Kind::kMachine;
  std::string title{};
  std::string detail{};
  std::optional<int> gpu{};
  std::vector<MachineTree> children{};
};

MachineTree machine_tree(const Machine& machine);

}  // namespace ringside::topology
