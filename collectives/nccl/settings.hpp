#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/connect.hpp"
#include "collectives/nccl/log.hpp"
#include "collectives/nccl/memory_file.hpp"
#include "platform/base/environment.hpp"

namespace ringside::collectives {

/// What NCCL takes only from the environment. It keeps its numeric settings and its log for the life of the process,
/// and its threads read the environment at any time. So all is set once, before NCCL's first call.
struct NcclSettings {
  /// The first call decides for the whole process. `position` is this rank's number in the first communicator.
  static NcclSettings& of_process(const RingChoice& choice, int position);

  bool blocking;
  /// This rank's NCCL dumps its graphs only in a communicator where it has this number.
  int dumping_position;
  std::vector<std::string> warnings;
  /// Only if rings are read back.
  std::optional<NcclLog> log;

  MemoryFile dump;
  MemoryFile graph;
  base::SwitchedVariable dump_file{"NCCL_GRAPH_DUMP_FILE", dump.path()};
  base::SwitchedVariable graph_file{"NCCL_GRAPH_FILE", graph.path()};
  base::SwitchedVariable ring_algorithm{"NCCL_ALGO", "allreduce:ring"};

 private:
  NcclSettings(const RingChoice& choice, int position);
};

}  // namespace ringside::collectives
