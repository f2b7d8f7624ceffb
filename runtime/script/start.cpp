#include "runtime/script/start.hpp"

#include <fmt/core.h>

#include "collectives/control/tcp/tcp_control_plane.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/exports.hpp"

namespace ringside::script {
namespace {

/// The number of threads decides how sums round on the CPU, so it must stay as it would have been. PyTorch takes one
/// under mpirun, and otherwise one for each core that it may use.
void keep_thread_count(const session::BoundRank& rank, launcher::Variables& exports) {
  constexpr const char* kThreads = "OMP_NUM_THREADS";
  exports.erase(kThreads);
  const launcher::Environment& environment = rank.environment;
  if (environment.variables.contains(kThreads) || environment.launcher.starts_with("mpi")) return;
  const int cores = rank.host.machine.count_cores(rank.host.masks.own);
  if (cores != rank.host.machine.count_cores(rank.chosen.placement.cpus)) exports[kThreads] = std::to_string(cores);
}

}  // namespace

session::BoundRank bind_script() {
  const launcher::Environment environment = launcher::read_environment();
  // A script that is started alone may go by whether RANK is set, and may start ranks of its own on all the GPUs.
  const bool is_alone = environment.launcher.empty();
  session::BoundRank rank =
      session::bind_process(environment, DeviceChoice::kAuto, 0,
                            is_alone ? session::GpuChoice::kUnknown : session::GpuChoice::kBestConnected);
  launcher::Variables exports;
  if (!is_alone) {
    exports = launcher::exports_for(rank.host, environment, rank.chosen, false);
    for (std::string& warning : launcher::export_warnings(rank.host, environment, rank.chosen, false))
      rank.chosen.placement.warnings.push_back(std::move(warning));
  }
  keep_thread_count(rank, exports);
  if (is_alone) {
    launcher::set_variables(exports);
  } else {
    launcher::export_variables(environment, exports);
  }
  rank.environment.variables = launcher::current_variables();
  return rank;
}

std::unique_ptr<collectives::ControlPlane> meet_other_scripts(const launcher::Environment& environment) {
  if (environment.world_size == 1) return collectives::make_solo_control_plane();
  constexpr base::Seconds kPatience{60};
  const auto value_of = [&](const char* name) { return launcher::value_of(environment.variables, name); };
  // It is never MASTER_PORT itself, and it lies below those that Linux and `ringside exec` hand out.
  const int port = 10000 + (base::parse_integer<std::uint16_t>(value_of("MASTER_PORT")).value_or(0) + 5000) % 10000;
  const std::string token = fmt::format("{} {} {} {}", environment.world_size, value_of("MASTER_PORT"),
                                        value_of(launcher::kTorchrunsMark), value_of("SLURM_JOB_ID"));
  return collectives::meet_at_port(
      {environment.rank, environment.world_size, launcher::leaders_host(environment), kPatience}, port, token);
}

}  // namespace ringside::script
