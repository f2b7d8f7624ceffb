#pragma once

#include <string>
#include <vector>

#include "cli/options.hpp"
#include "platform/topology/fabric/fabric.hpp"

namespace ringside::cli {

constexpr const char* kFabricHelp =
    "A description of the cluster's switches, by which hosts are ordered; see 'ringside fabric'";

/// How a fabric file is read.
struct FabricOptions {
  void add_to(CLI::App& app);
  [[nodiscard]] topology::Fabric load() const;

  std::string file;
  std::string labels;
  std::string names;
};

/// The names in a host list, as Slurm or mpirun's -H writes it, or in the host file that "@FILE" names.
std::vector<std::string> hosts_in(const std::string& list);

}  // namespace ringside::cli
