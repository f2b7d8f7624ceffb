#include "cli/placement_options.hpp"

#include <algorithm>

namespace ringside::cli {
namespace {

/// In the order of `Scope`.
Arguments scopes() { return {"exclusive", "cache", "node", "socket"}; }

}  // namespace

void PlanOptions::add_to(Command& command) {
  command.text("--machine", "FILE", machine, kMachineHelp);
  command.choice("--scope", scopes(), scope,
                 "A rank's CPUs: its own cores, or all of their cache group, node or socket");
  command.integer("--cores-per-rank", 1, cores_per_rank,
                  "The most cores that a rank takes for itself (default: its full share)");
}

launcher::RankPlacementOptions PlanOptions::seat_options() const {
  const Arguments names = scopes();
  return {
      .placement = {.scope = static_cast<topology::Scope>(std::find(names.begin(), names.end(), scope) - names.begin()),
                    .cores_per_rank = cores_per_rank.value_or(0)}};
}

void ExecOptions::add_to(Command& command) {
  PlanOptions::add_to(command);
  command.choice("--memory", {"preferred", "strict"}, memory,
                 "strict never takes another node's memory, even to survive");
  command.choice("--gpus", {"all", "own"}, gpus,
                 "What CUDA sees: all GPUs, of which number LOCAL_RANK is the rank's, or only its own");
  command.flag("--explain", explain, "Print the decision and its reasons on standard error");
}

}  // namespace ringside::cli
