#include "runtime/launcher/allowed_cpus.hpp"

#include <cstdint>

namespace ringside::launcher {
namespace {

using topology::CpuSet;

/// Who gave a rank the CPUs that it started on.
enum class Binder : std::uint8_t { kNotTheLauncher, kLaunchersRule, kUser, kUnknown };

bool launched_through_binding_tool(const Environment& environment) {
  return environment.launched_program == "taskset" || environment.launched_program == "hwloc-bind";
}

/// A wrapper that ends in `exec` leaves no process behind, so only the name that mpirun was given shows it.
bool launched_without_wrapper(const Environment& environment) {
  return environment.launched_program == "ringside" || environment.launched_program == program_invocation_short_name;
}

/// Open MPI 5 by default gives local rank i the i-th core.
bool has_default_core(const Environment& environment, const Masks& masks, const std::vector<CpuSet>& cores) {
  int index = 0;
  for (const CpuSet& core : cores) {
    if (core.intersects(masks.cpuset) && index++ == environment.local_rank) return masks.own == (core & masks.cpuset);
  }
  return false;
}

Binder binder_under_prrte(const Environment& environment, const Masks& masks, const std::vector<CpuSet>& cores) {
  if (masks.own.includes(masks.cpuset)) return Binder::kLaunchersRule;
  if (launched_through_binding_tool(environment)) return Binder::kUser;
  if (!masks.daemon) return Binder::kUnknown;
  const Daemon& daemon = *masks.daemon;
  if (daemon.settings.name_cpus()) return Binder::kUser;
  if (masks.own == daemon.cpus) return Binder::kNotTheLauncher;
  if (!daemon.is_prterun || daemon.settings.may_name_cpus()) return Binder::kUnknown;
  if (launched_without_wrapper(environment)) return Binder::kLaunchersRule;
  if (daemon.settings.turn_binding_off()) return Binder::kUser;
  // Such a job is not bound by default.
  if (daemon.settings.oversubscribe()) return Binder::kUnknown;
  return has_default_core(environment, masks, cores) ? Binder::kLaunchersRule : Binder::kUnknown;
}

Binder binder_of(const Environment& environment, const Masks& masks, const std::vector<CpuSet>& cores) {
  if (environment.under_prrte) return binder_under_prrte(environment, masks, cores);
  if (!environment.bound_by_launcher) return Binder::kNotTheLauncher;
  const bool narrowed = launched_through_binding_tool(environment) && !masks.own.includes(masks.cpuset);
  return narrowed ? Binder::kUser : Binder::kLaunchersRule;
}

}  // namespace

AllowedCpus allowed_cpus(const Environment& environment, const Masks& masks, const std::vector<CpuSet>& cores) {
  const CpuSet own = masks.own.intersects(masks.cpuset) ? masks.own & masks.cpuset : masks.cpuset;
  const CpuSet launcher = masks.daemon ? masks.daemon->cpus & masks.cpuset : masks.cpuset;
  const auto widen_to = [&](const CpuSet& cpus) { return AllowedCpus{.cpus = cpus, .widened = !own.includes(cpus)}; };
  const Binder binder = binder_of(environment, masks, cores);
  if (environment.cpus_chosen_by_user || binder == Binder::kUser) return {.cpus = own, .shared = false};
  if (binder == Binder::kUnknown) return {.cpus = own, .shared = false, .in_doubt = true};
  if (environment.outer_cpus && environment.outer_cpus->includes(own))
    return widen_to(*environment.outer_cpus & masks.cpuset);
  if (environment.slurm_cpus && environment.slurm_cpus->includes(own)) {
    return widen_to(*environment.slurm_cpus & masks.cpuset);
  }
  if (binder == Binder::kLaunchersRule) {
    // A daemon that was itself confined to a core or two says nothing about the job.
    return widen_to(static_cast<int>(launcher.size()) >= environment.local_size ? launcher : masks.cpuset);
  }
  const bool from_mpi = environment.launcher == "mpirun" || environment.launcher == "mpiexec";
  return {.cpus = own, .shared = !(from_mpi && masks.daemon && own != launcher)};
}

}  // namespace ringside::launcher
