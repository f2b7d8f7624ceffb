#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/train_options.hpp"
#include "pipeline/open.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/processes.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/process.hpp"
#include "tools/scale/result.hpp"
#include "tools/scale/saved.hpp"
#include "tools/scale/study.hpp"

namespace ringside::cli {
namespace {

constexpr Quantity kTolerance{"X", base::parse_number, 0, 1 - std::numeric_limits<double>::epsilon(),
                              "a share below 1, such as 0.1"};

struct ScaleOptions {
  const CLI::App* app = nullptr;
  scale::ScalingStudy study;
  TrainOptions train;
  Arguments program;
  double tolerance = 0.1;
  std::string hosts, hostfile, compare, from, csv, html;
};

/// `TrainOptions` puts its options in groups of their own. The study itself gives each run its cores, and its own
/// result is what is printed and saved.
bool is_for_train(const CLI::Option* option) {
  return option->get_group() != "Options" && !option->check_lname("cores-per-rank") && !option->check_lname("json") &&
         !option->check_lname("save");
}

/// A command of Python's gets "-m ringside" ahead of its script or module, if that Python has the package.
Arguments watched(Arguments command) {
  const std::string name = std::filesystem::path(command.front()).filename();
  if (!std::regex_match(name, std::regex("python[0-9.]*t?"))) return command;
  auto script = command.begin() + 1;
  while (script != command.end() && script->starts_with('-') && *script != "-m" && *script != "-c")
    script += (*script == "-X" || *script == "-W") && script + 1 != command.end() ? 2 : 1;
  if (script == command.end() || *script == "-c") return command;
  if (*script == "-m" && script + 1 != command.end() && script[1] == "ringside") return command;
  constexpr const char* kHasPackage = "import importlib.util as u; raise SystemExit(not u.find_spec('ringside'))";
  if (launcher::capture({command.front(), "-c", kHasPackage}).status == 0) command.insert(script, {"-m", "ringside"});
  return command;
}

scale::ScalingStudy study_of(const ScaleOptions& options) {
  const TrainOptions& train = options.train;
  const bool has_rank_batch = options.app->count("--batch-per-rank") != 0;
  scale::ScalingStudy study = options.study;
  if (options.app->count("--global-batch") != 0) study.global_batch = train.data.loading.global_batch;
  if (has_rank_batch && study.global_batch) throw InputError("give --batch-per-rank or --global-batch, not both");
  if (train.steps == 0U) throw InputError("measuring speed takes at least one step");
  if (train.context.cores_per_rank != 0) study.cores_per_rank = train.context.cores_per_rank;
  if (!options.hosts.empty()) study.mpirun_options = {"-H", options.hosts};
  if (!options.hostfile.empty())
    study.mpirun_options.insert(study.mpirun_options.end(), {"--hostfile", options.hostfile});
  if (!train.saving.folder.empty()) study.output_folders.emplace_back("--checkpoint", train.saving.folder);
  if (!train.trainer.log_folder.empty()) study.output_folders.emplace_back("--log", train.trainer.log_folder);
  if (!train.export_folder.empty()) study.output_folders.emplace_back("--export", train.export_folder);
  if (!train.trainer.trace_file.empty()) study.output_files.emplace_back("--trace", train.trainer.trace_file);
  study.command = as_arguments(options.app->get_options(is_for_train));
  study.command.insert(study.command.begin(), {launcher::ringside_program(), "train"});
  if (options.program.empty()) return study;
  if (study.command.size() > 2 || has_rank_batch)
    throw InputError("a program after '--' chooses its own batch and training options: give them to it");
  if (const std::string name = std::filesystem::path(options.program.front()).filename();
      name == "srun" || base::is_mpi_daemon(name))
    throw InputError(fmt::format("scale starts the ranks itself: leave out {} and its options", name));
  study.command = watched(options.program);
  study.built_in = false;
  return study;
}

std::vector<base::NamedPath> inputs_of(const ScaleOptions& options) {
  const DataOptions& data = options.train.data;
  std::vector<base::NamedPath> inputs = launcher::described_inputs();
  inputs.insert(inputs.end(), {{"--compare", options.compare},
                               {"--from", options.from},
                               {"--hostfile", options.hostfile},
                               {"--fabric", options.train.context.fabric},
                               {"--weights", options.train.model.weights},
                               {"--data", data.path},
                               {"--validation-data", data.dataset.validation_data}});
  std::error_code missing;
  for (const std::string& word : options.program) {
    if (std::filesystem::is_regular_file(word, missing)) inputs.push_back({"the program's", word});
  }
  const bool writes_files = !options.train.save.empty() || !options.csv.empty() || !options.html.empty();
  if (!writes_files || !options.program.empty() || !options.from.empty()) return inputs;
  for (const std::string& path : pipeline::paths_of_data(data.path, data.dataset))
    inputs.push_back({"the data in", path});
  return inputs;
}

int run_study(ScaleOptions& options) {
  options.train.check();
  // Now, rather than after the runs.
  const nlohmann::json saved =
      options.compare.empty() ? nlohmann::json() : scale::read_scaling(base::Source::load(options.compare));
  base::check_outputs({{"--save", options.train.save}, {"--csv", options.csv}, {"--html", options.html}},
                      inputs_of(options));

  nlohmann::json result = options.from.empty() ? scale::measure_scaling(study_of(options))
                                               : scale::read_scaling(base::Source::load(options.from));
  const bool holds = saved.is_null() || scale::compare_scaling(result, saved, options.tolerance);
  if (options.train.as_json) print_warnings(result.at("warnings"));
  base::write_results(
      {.files = {{options.train.save, base::json_text(result)},
                 {options.csv, scale::scaling_csv(result)},
                 {options.html, scale::scaling_html(result, {.file_date = scale::date_of_file(options.from)})}},
       .printed = options.train.as_json ? base::json_text(result) : scale::scaling_text(result),
       .ending = options.from.empty() && !result.at("failures").empty() ? base::Ending::kFailed : base::Ending::kDone});
  if (!holds) throw Error(fmt::format("the result does not hold up against {}", options.compare));
  if (!result.at("failures").empty()) throw Error(fmt::format("{} of the runs failed", result.at("failures").size()));
  return 0;
}

}  // namespace

void add_scale(CLI::App& root, const Arguments& program) {
  CLI::App& app = add_command(
      root, "scale",
      "Train at each rank count, with the same cores per rank, and report the scaling efficiency and its losses\n"
      "Each rank's batch stays the same (weak scaling), unless --global-batch is given (strong scaling).\n"
      "Each run gets a folder of its own inside those of --checkpoint, --log and --export, and a file named after "
      "--trace.\n"
      "After '--' it takes a Python script, or any program that uses Ringside's API, in place of 'ringside train'.",
      "ringside scale --ranks 1,2 --epochs 1 --html report.html");
  ScaleOptions& options = on_run(app, run_study);
  options.app = &app;
  options.program = program;
  constexpr int kMaxRanks = scale::ScalingStudy::kMaxRanks;
  const auto read_counts = [&counts = options.study.rank_counts](const std::string& list) {
    counts.clear();
    for (const std::string_view item : base::split(list, ','))
      counts.push_back(base::parse_integer(base::trim(item)).value_or(0));
    return std::all_of(counts.begin(), counts.end(), [](int ranks) { return ranks >= 1 && ranks <= kMaxRanks; });
  };
  add_checked(app, "--ranks", "LIST", "Rank counts, such as 1,2,4 (default: 1,2)",
              fmt::format("rank counts from 1 to {}, such as 1,2,4", kMaxRanks), read_counts);
  add_text(app, "-H,--hosts", "LIST", options.hosts,
           "As mpirun takes them, such as a1:8,a2:8 (default: this host, or Slurm's allocation)");
  add_text(app, "--hostfile", "FILE", options.hostfile, "The same, in a file");
  add_integer(app, "--batch-per-rank", 1, options.study.batch_per_rank, "Samples in a step on each rank");
  add_integer(app, "--repeats", 1, options.study.repeats, "Runs at each rank count, after one to warm up");
  app.add_flag("--ablate", options.study.ablate,
               "Measure what binding, pinning, prefetch, overlap, ring choice and compression are worth");
  app.add_flag("--tune", options.study.tune, "Try several bucket sizes and numbers of loader workers");
  add_text(app, "--compare", "FILE", options.compare, "Fail if a run is slower than in this saved result");
  add_quantity(app, "--tolerance", kTolerance, options.tolerance, "The share by which it may be slower");
  add_text(app, "--from", "FILE", options.from, "Show a saved result, and run nothing");
  add_text(app, "--csv", "FILE", options.csv, "Write the result as CSV");
  add_text(app, "--html", "FILE", options.html, "Write it as a page");
  options.train.add_to(app);
}

}  // namespace ringside::cli
