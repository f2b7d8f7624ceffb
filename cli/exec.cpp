#include <csignal>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/processes.hpp"
#include "runtime/launcher/exports.hpp"
#include "runtime/launcher/nesting.hpp"
#include "runtime/launcher/old_ranks.hpp"
#include "runtime/launcher/process.hpp"
#include "runtime/launcher/run_job.hpp"

namespace ringside::cli {
namespace {

/// In one piece, so that ranks' explanations do not interleave.
std::string explanation(const launcher::Host& host, const launcher::Environment& environment,
                        const topology::Placement& placement, launcher::Binding binding, const std::string& policy,
                        const launcher::Variables& exports) {
  std::string text =
      fmt::format("ringside: rank {} of {} on {}, local rank {} of {}{}\n", environment.rank, environment.world_size,
                  base::this_host(), environment.local_rank, environment.local_size,
                  environment.launcher.empty() ? "" : ", from " + environment.launcher);
  text += fmt::format("  GPU     {}\n", placement.gpu ? host.machine.gpu_label(*placement.gpu) : "none");
  text += fmt::format("  CPUs    {}{}\n", placement.cpus.to_string(), binding.cpus ? "" : " (binding was refused)");
  text += placement.numa_node ? fmt::format("  memory  node {}, {}\n", *placement.numa_node,
                                            binding.memory ? policy : "but the policy was refused")
                              : "  memory  no policy\n";
  for (const std::string& reason : placement.reasons) text += fmt::format("  why     {}\n", reason);
  for (const auto& [name, value] : exports) {
    if (name != launcher::kNestingRecord) text += fmt::format("  export  {}={}\n", name, value);
  }
  return text;
}

struct ExecOptions : BindingOptions {
  Arguments program;
  // `run` passes these three.
  std::string old_job;
  bool nohup = false;
  bool shielded = false;
};

int bind_and_exec(ExecOptions& options) {
  if (!options.old_job.empty()) {
    if (launcher::read_environment().local_rank == 0) launcher::end_old_ranks(options.old_job);
    return 0;
  }
  if (options.nohup) std::signal(SIGHUP, SIG_IGN);
  for (std::string& word : options.program) {
    if (options.shielded && word.starts_with(launcher::kArgumentShield)) word.erase(0, 1);
  }
  if (options.program.empty() && !options.explain)
    throw InputError("exec needs a command, as in 'ringside exec -- python train.py'");

  launcher::Environment environment = launcher::read_environment();
  if (!options.machine.empty()) environment.machine_file = std::filesystem::absolute(options.machine);
  const launcher::Host host = launcher::discover_host(environment);
  launcher::RankPlacement chosen = launcher::choose_placement(host, environment, options.rank);
  const launcher::Binding binding = launcher::bind_rank(chosen.placement, options.strict_memory);
  const launcher::Variables exports = launcher::exports_for(host, environment, chosen, options.own_gpu_only);
  launcher::export_variables(environment, exports);

  std::vector<std::string>& warnings = chosen.placement.warnings;
  if (!host.nvml.error.empty()) warnings.push_back(fmt::format("NVIDIA's driver does not work ({})", host.nvml.error));
  for (const std::string& warning : launcher::export_warnings(host, environment, chosen, options.own_gpu_only))
    warnings.push_back(warning);
  if (!environment.rebinding_variable.empty()) {
    warnings.push_back(environment.rebinding_variable +
                       " is set, so OpenMP may bind the command's threads again, to fewer CPUs");
  }
  print_warnings(warnings, environment.world_size > 1 ? fmt::format("rank {}: ", environment.rank) : "");
  if (options.explain)
    fmt::print(stderr, "{}",
               explanation(host, environment, chosen.placement, binding, options.strict_memory ? "strict" : "preferred",
                           exports));
  if (!options.program.empty()) launcher::replace_process(options.program);
  return 0;
}

}  // namespace

void add_exec(CLI::App& root, const Arguments& program) {
  CLI::App& app =
      add_command(root, "exec", "Bind this rank beside its GPU, under any launcher, and become the command after '--'",
                  "mpirun -np 8 ringside exec --explain -- python train.py");
  ExecOptions& options = on_run(app, bind_and_exec);
  options.program = program;
  options.add_to(app);
  app.add_option(launcher::kEndOldRanksOption, options.old_job)->group("");
  app.add_flag(launcher::kNohupOption, options.nohup)->group("");
  app.add_flag(launcher::kShieldedOption, options.shielded)->group("");
}

}  // namespace ringside::cli
