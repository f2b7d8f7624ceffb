#include <filesystem>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/mpirun_options.hpp"
#include "cli/placement_options.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/run_job.hpp"

namespace ringside::cli {
namespace {

struct RunOptions : BindingOptions {
  const CLI::App* app = nullptr;
  int ranks = 0;
  int restarts = 0;
  std::string fabric;
  std::string unchecked;
  Arguments for_mpirun;
  Arguments program;
};

int start_ranks(RunOptions& options) {
  if (options.ranks == 0 || options.program.empty())
    throw InputError("run needs a rank count and a command, as in 'ringside run -n 2 -- python train.py'");
  if (const auto launcher = launcher::launcher_of_several_ranks())
    throw InputError(fmt::format("run starts its own ranks: under {}, use 'ringside exec'", *launcher));

  Arguments for_exec = as_arguments(options.app->get_options([](const CLI::Option* option) {
    return option->get_group() == BindingOptions::kGroup && !option->check_lname("machine");
  }));
  if (!options.machine.empty()) {
    topology::read_machine(base::Source::load(options.machine));  // One refusal here, rather than one from each rank.
    for_exec.push_back("--machine=" + std::filesystem::absolute(options.machine).string());
  }
  for (const std::string_view word : base::words(options.unchecked)) options.for_mpirun.emplace_back(word);
  if (!options.fabric.empty())
    options.for_mpirun.insert(options.for_mpirun.end(),
                              {"-x", "RINGSIDE_FABRIC=" + std::filesystem::absolute(options.fabric).string()});
  return launcher::run_job(options.ranks, options.for_mpirun, for_exec, options.program, options.restarts);
}

}  // namespace

void add_run(CLI::App& root, Arguments& arguments, const Arguments& program) {
  CLI::App& app = add_command(
      root, "run",
      "Start the command after '--' on N ranks, each bound as by 'ringside exec'\n"
      "It also takes mpirun's options for hosts, mapping, binding, variables and output, such as -H and -x.",
      "ringside run -n 16 -H a1:8,a2:8 -- python train.py");
  RunOptions& options = on_run(app, start_ranks);
  options.app = &app;
  options.program = program;
  add_integer(app, "-n,--ranks", 1, options.ranks, "How many ranks to start");
  add_integer(app, "--restarts", 0, options.restarts,
              "Start a job that fails again, up to N times; with checkpoints it resumes");
  add_text(app, "--fabric", "FILE", options.fabric,
           "Sets RINGSIDE_FABRIC, by which programs that use Ringside's API order hosts");
  add_text(app, "--mpirun", "OPTIONS", options.unchecked, "Any other options for mpirun, in one argument");
  options.add_to(app);
  if (!arguments.empty() && arguments.front() == "run") options.for_mpirun = take_mpirun_options(app, arguments);
}

}  // namespace ringside::cli
