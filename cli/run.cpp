#include <algorithm>
#include <filesystem>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "cli/run_arguments.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/run_job.hpp"

namespace ringside::cli {

int run_command(const Arguments& arguments) {
  const auto [given, program] = split_at_command(arguments);
  auto [own, for_mpirun] = divide_run_arguments(given);

  ExecOptions options;
  std::optional<int> ranks;
  std::optional<int> restarts;
  std::string fabric;
  Command command(
      "run",
      "Starts the command after '--' on N ranks through mpirun, each bound as by 'ringside exec'.\n"
      "It also takes mpirun's options for hosts, mapping, binding, variables and output, such as -H and -x.",
      "ringside run -n 16 -H a1:8,a2:8 -- python train.py");
  command.integer("-n,--ranks", 1, ranks, "How many ranks to start");
  command.integer("--restarts", 0, restarts,
                  "Start a job that fails again, up to N times; with checkpoints it resumes");
  options.add_to(command);
  command.text("--fabric", "FILE", fabric,
               "Sets RINGSIDE_FABRIC, by which programs that use Ringside's API order hosts");
  std::string unchecked;
  command.text("--mpirun", "OPTIONS", unchecked, "Any other options for mpirun, in one argument");
  if (!command.parse(own)) return 0;
  if (!ranks || program.empty())
    throw InputError("run needs a rank count and a command, as in 'ringside run -n 2 -- python train.py'");

  if (const auto launcher = launcher::launcher_of_several_ranks())
    throw InputError(fmt::format("run starts its own ranks: under {}, use 'ringside exec'", *launcher));
  Arguments for_exec;
  std::copy_if(command.given().begin(), command.given().end(), std::back_inserter(for_exec),
               [](const std::string& option) {
                 return !option.starts_with("--ranks=") && !option.starts_with("--machine=") &&
                        !option.starts_with("--fabric=") && !option.starts_with("--restarts=") &&
                        !option.starts_with("--mpirun=");
               });
  if (options.explain) for_exec.emplace_back("--explain");
  if (!options.machine.empty()) {
    topology::read_machine(base::Source::load(options.machine));  // One refusal here, rather than one from each rank.
    for_exec.push_back("--machine=" + std::filesystem::absolute(options.machine).string());
  }
  for (const std::string_view word : base::words(unchecked)) for_mpirun.emplace_back(word);
  if (!fabric.empty())
    for_mpirun.insert(for_mpirun.end(), {"-x", "RINGSIDE_FABRIC=" + std::filesystem::absolute(fabric).string()});
  return launcher::run_job(*ranks, for_mpirun, for_exec, program, restarts.value_or(0));
}

}  // namespace ringside::cli
