#include <csignal>
#include <cstdlib>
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

}  // namespace

int exec_command(const Arguments& arguments) {
  auto [own, program] = split_at_command(arguments);
  if (own.size() == 2 && own[0] == launcher::kEndOldRanksOption) {
    if (launcher::read_environment().local_rank == 0) launcher::end_old_ranks(own[1]);
    return 0;
  }
  if (std::erase(own, launcher::kNohupOption) != 0) std::signal(SIGHUP, SIG_IGN);
  if (std::erase(own, launcher::kShieldedOption) != 0) {
    for (std::string& word : program) word.erase(0, word.starts_with(launcher::kArgumentShield) ? 1 : 0);
  }
  ExecOptions options;
  Command command("exec", "Binds this rank to the CPUs and memory beside its GPU, and becomes the command after '--'.",
                  "mpirun -np 8 ringside exec --explain -- python train.py");
  options.add_to(command);
  if (!command.parse(own)) return 0;
  if (program.empty() && !options.explain)
    throw InputError("exec needs a command, as in 'ringside exec -- python train.py'");

  launcher::Environment environment = launcher::read_environment();
  if (!options.machine.empty()) environment.machine_file = std::filesystem::absolute(options.machine);
  const launcher::Host host = launcher::discover_host(environment);
  launcher::RankPlacement seat = launcher::choose_placement(host, environment, options.seat_options());
  const launcher::Binding binding = launcher::bind_rank(seat.placement, options.memory == "strict");
  const launcher::Variables exports = launcher::exports_for(host, environment, seat, options.gpus == "own");
  for (const auto& [name, value] : launcher::current_variables()) {
    if (!environment.variables.contains(name)) unsetenv(name.c_str());
  }
  launcher::set_variables(environment.variables);
  launcher::set_variables(exports);

  std::vector<std::string>& warnings = seat.placement.warnings;
  if (!host.nvml.error.empty()) warnings.push_back(fmt::format("NVIDIA's driver does not work ({})", host.nvml.error));
  for (const std::string& warning : launcher::export_warnings(host, environment, seat, options.gpus == "own"))
    warnings.push_back(warning);
  if (!environment.rebinding_variable.empty()) {
    warnings.push_back(environment.rebinding_variable +
                       " is set, so OpenMP may bind the command's threads again, to fewer CPUs");
  }
  print_warnings(warnings, environment.world_size > 1 ? fmt::format("rank {}: ", environment.rank) : "");
  if (options.explain)
    fmt::print(stderr, "{}", explanation(host, environment, seat.placement, binding, options.memory, exports));
  if (!program.empty()) launcher::replace_process(program);
  return 0;
}

}  // namespace ringside::cli
