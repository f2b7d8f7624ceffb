#pragma once

#include <optional>
#include <string>

#include "cli/command.hpp"
#include "runtime/launcher/rank_placement.hpp"

namespace ringside::cli {

constexpr const char* kMachineHelp =
    "hwloc XML, NCCL topology XML, 'nvidia-smi topo -m' output, or 'ringside topo --json'";

/// The options that decide a placement, which `plan`, `exec` and `run` share.
struct PlanOptions {
  void add_to(Command& command);
  [[nodiscard]] launcher::RankPlacementOptions seat_options() const;

  std::string machine;
  std::string scope = "exclusive";
  std::optional<int> cores_per_rank;
};

/// Those of `exec`, which `run` passes on.
struct ExecOptions : PlanOptions {
  void add_to(Command& command);

  std::string memory = "preferred";
  std::string gpus = "all";
  bool explain = false;
};

}  // namespace ringside::cli
