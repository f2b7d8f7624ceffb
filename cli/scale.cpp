#include <fmt/core.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "cli/train_options.hpp"
#include "pipeline/open.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/processes.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/process.hpp"
#include "tools/scale/result.hpp"
#include "tools/scale/study.hpp"

namespace ringside::cli {
namespace {

struct ScaleOptions {
  void add_to(Command& command) {
    command.option("--ranks", "LIST", "Rank counts, such as 1,2,4 (default: 1,2)", [this](const std::string& given) {
      study.rank_counts.clear();
      for (const std::string_view item : base::split(given, ','))
        study.rank_counts.push_back(base::parse_integer(base::trim(item)).value_or(0));
      const bool sound = std::all_of(study.rank_counts.begin(), study.rank_counts.end(),
                                     [](int ranks) { return ranks >= 1 && ranks <= scale::ScalingStudy::kMaxRanks; });
      return sound ? "" : fmt::format("rank counts from 1 to {}, such as 1,2,4", scale::ScalingStudy::kMaxRanks);
    });
    command.text("-H,--hosts", "LIST", hosts,
                 "As mpirun takes them, such as a1:8,a2:8 (default: this host, or Slurm's allocation)");
    command.text("--hostfile", "FILE", hostfile, "The same, in a file");
    command.integer<std::size_t>("--batch-per-rank", 1, batch_per_rank,
                                 "Samples in a step on each rank (default: 128)");
    command.integer("--repeats", 1, repeats, "Runs at each rank count, after one to warm up (default: 3)");
    command.flag("--ablate", study.ablate,
                 "Measure what binding, pinning, prefetch, overlap, ring choice and compression are worth");
    command.flag("--tune", study.tune, "Try several bucket sizes and numbers of loader workers");
    command.text("--compare", "FILE", compare, "Fail if a run is slower than in this saved result");
    command.real("--tolerance", tolerance, "The share by which it may be slower");
    command.text("--from", "FILE", from, "Show a saved result, and run nothing");
    command.text("--save", "FILE", save, "Write the result as JSON");
    command.text("--csv", "FILE", csv, "Write it as CSV");
    command.text("--html", "FILE", html, "Write it as a page");
  }

  scale::ScalingStudy study;
  std::optional<std::size_t> batch_per_rank;
  std::optional<int> repeats;
  double tolerance = 0.1;
  std::string hosts, hostfile, compare, from, save, csv, html;
};

bool is_for_train(const std::string& option) {
  constexpr std::array<std::string_view, 12> kOwn{"--ranks",   "--hosts",   "--hostfile",  "--batch-per-rank",
                                                  "--repeats", "--compare", "--tolerance", "--from",
                                                  "--save",    "--csv",     "--html",      "--cores-per-rank"};
  return std::find(kOwn.begin(), kOwn.end(), base::split(option, '=').front()) == kOwn.end();
}

scale::ScalingStudy study_of(const ScaleOptions& options, const TrainOptions& train, const Arguments& given,
                             const Arguments& program) {
  if (options.batch_per_rank && train.global_batch)
    throw InputError("give --batch-per-rank or --global-batch, not both");
  if (train.steps == 0U) throw InputError("measuring speed takes at least one step");
  scale::ScalingStudy study = options.study;
  study.global_batch = train.global_batch;
  study.batch_per_rank = options.batch_per_rank.value_or(study.batch_per_rank);
  study.repeats = options.repeats.value_or(study.repeats);
  study.cores_per_rank = train.cores_per_rank;
  if (!options.hosts.empty()) study.mpirun_options = {"-H", options.hosts};
  if (!options.hostfile.empty())
    study.mpirun_options.insert(study.mpirun_options.end(), {"--hostfile", options.hostfile});
  study.command = {launcher::ringside_program(), "train"};
  std::copy_if(given.begin(), given.end(), std::back_inserter(study.command), is_for_train);
  if (train.check_rings) study.command.emplace_back("--check-rings");
  if (program.empty()) return study;
  if (study.command.size() > 2 || options.batch_per_rank)
    throw InputError("a program after '--' chooses its own batch and training options: give them to it");
  if (const std::string name = std::filesystem::path(program.front()).filename();
      name == "srun" || base::is_mpi_daemon(name))
    throw InputError(fmt::format("scale starts the ranks itself: leave out {} and its options", name));
  study.command = program;
  study.built_in = false;
  return study;
}

std::vector<base::NamedPath> inputs_of(const ScaleOptions& options, const TrainOptions& train,
                                       const Arguments& program) {
  std::vector<base::NamedPath> inputs = launcher::described_inputs();
  inputs.insert(inputs.end(), {{"--compare", options.compare},
                               {"--from", options.from},
                               {"--hostfile", options.hostfile},
                               {"--fabric", train.fabric},
                               {"--data", train.data},
                               {"--validation-data", train.reading.validation_data}});
  std::error_code missing;
  for (const std::string& word : program) {
    if (std::filesystem::is_regular_file(word, missing)) inputs.push_back({"the program's", word});
  }
  const bool writes_files = !options.save.empty() || !options.csv.empty() || !options.html.empty();
  if (!writes_files || !program.empty() || !options.from.empty()) return inputs;
  for (const std::string& path : pipeline::paths_of_data(train.data, train.reading.dataset()))
    inputs.push_back({"the data in", path});
  return inputs;
}

}  // namespace

int scale_command(const Arguments& arguments) {
  const auto [own, program] = split_at_command(arguments);
  ScaleOptions options;
  TrainOptions train;
  Command command(
      "scale",
      "Trains at each rank count, with the same cores per rank, and reports the scaling efficiency and its losses.\n"
      "Each rank's batch stays the same (weak scaling), unless --global-batch is given (strong scaling).\n"
      "After '--' it takes any program that uses Ringside's API, in place of 'ringside train'.",
      "ringside scale --ranks 1,2 --epochs 1 --html report.html");
  options.add_to(command);
  train.add_to(command);
  if (!command.parse(own)) return 0;
  train.check();
  if (options.tolerance >= 1) throw InputError("--tolerance takes a share below 1, such as 0.1");
  // Now, rather than after the runs.
  const nlohmann::json saved =
      options.compare.empty() ? nlohmann::json() : scale::read_scaling(base::Source::load(options.compare));
  base::check_outputs({{"--save", options.save}, {"--csv", options.csv}, {"--html", options.html}},
                      inputs_of(options, train, program));

  nlohmann::json result = options.from.empty()
                              ? scale::measure_scaling(study_of(options, train, command.given(), program))
                              : scale::read_scaling(base::Source::load(options.from));
  const bool holds = saved.is_null() || scale::compare_scaling(result, saved, options.tolerance);
  if (train.json) print_warnings(result.at("warnings"));
  base::write_results(
      {.files = {{options.save, base::json_text(result)},
                 {options.csv, scale::scaling_csv(result)},
                 {options.html, scale::scaling_html(result)}},
       .printed = train.json ? base::json_text(result) : scale::scaling_text(result),
       .ending = options.from.empty() && !result.at("failures").empty() ? base::Ending::kFailed : base::Ending::kDone});
  if (!holds) throw Error(fmt::format("the result does not hold up against {}", options.compare));
  if (!result.at("failures").empty()) throw Error(fmt::format("{} of the runs failed", result.at("failures").size()));
  return 0;
}

}  // namespace ringside::cli
