#pragma once

#include <string>

#include "cli/options.hpp"
#include "runtime/launcher/rank_placement.hpp"

namespace ringside::cli {

constexpr const char* kMachineHelp =
    "hwloc XML, NCCL topology XML, 'nvidia-smi topo -m' output, or 'ringside topo --json'";

/// The options that decide a placement, which `plan`, `exec` and `run` share.
struct PlacementOptions {
  void add_to(CLI::App& app) {
    using enum topology::Scope;
    add_text(app, "--machine", "FILE", machine, kMachineHelp);
    add_choice(app, "--scope", {{"exclusive", kExclusive}, {"cache", kCache}, {"node", kNode}, {"socket", kSocket}},
               rank.placement.scope, "A rank's CPUs: its own cores, or all of their cache group, node or socket");
    add_integer(app, "--cores-per-rank", 1, rank.placement.cores_per_rank,
                "The most cores that a rank takes for itself (default: its full share)");
  }

  std::string machine;
  launcher::RankPlacementOptions rank;
};

/// Those of `exec`, which `run` passes on.
struct BindingOptions : PlacementOptions {
  static constexpr const char* kGroup = "Binding";

  void add_to(CLI::App& app) {
    app.option_defaults()->group(kGroup);
    PlacementOptions::add_to(app);
    add_choice(app, "--memory", {{"preferred", false}, {"strict", true}}, strict_memory,
               "strict never takes another node's memory, even to survive");
    add_choice(app, "--gpus", {{"all", false}, {"own", true}}, own_gpu_only,
               "What CUDA sees: all GPUs, of which number LOCAL_RANK is the rank's, or only its own");
    app.add_flag("--explain", explain, "Print the decision and its reasons on standard error");
  }

  bool strict_memory = false;
  bool own_gpu_only = false;
  bool explain = false;
};

}  // namespace ringside::cli
