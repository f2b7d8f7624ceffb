#include "runtime/launcher/host_number.hpp"

#include <algorithm>

namespace ringside::launcher {

std::optional<int> host_number(const Environment& environment, const std::optional<Daemon>& daemon) {
  if (environment.host_number) return environment.host_number;
  const Variables& variables = environment.variables;
  // The host's share is then only a guess.
  if (variables.contains("LOCAL_RANK") && !variables.contains("LOCAL_WORLD_SIZE")) return std::nullopt;
  const int rank = environment.rank;
  const int daemons = daemon ? daemon->count : 0;
  const int hosts = environment.host_count.value_or(environment.world_size / environment.local_size);
  if (hosts * environment.local_size == environment.world_size && (daemons == 0 || hosts <= daemons)) {
    // Ranks fill one host after another, or are dealt out in turn. Some numbers fit both.
    const bool filled = rank % environment.local_size == environment.local_rank;
    const bool dealt = rank / hosts == environment.local_rank;
    const bool daemon_agrees = daemons == hosts && environment.daemon_number == rank % hosts;
    if (dealt && (!filled || environment.mapped_by_node || daemon_agrees)) return rank % hosts;
    if (filled) return rank / environment.local_size;
  }
  if (rank == environment.local_rank) return 0;
  if (!environment.daemon_number) return std::nullopt;
  // Daemons are numbered from mpirun's own host, which may have no rank.
  const int most = environment.host_count.value_or(environment.world_size) - 1;
  return std::min(*environment.daemon_number, most);
}

}  // namespace ringside::launcher
