#include "tools/scale/study.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <ringside/communicator.hpp>
#include <ringside/error.hpp>

#include "platform/base/date.hpp"
#include "platform/base/json.hpp"
#include "platform/base/overrides.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "runtime/launcher/mpirun.hpp"
#include "runtime/launcher/process.hpp"
#include "runtime/launcher/rank_placement.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using launcher::extend;
using nlohmann::json;

/// One way of running, and the reports that it has given.
struct Trial {
  int ranks = 0;
  std::string overrides{};
  std::vector<json> reports{};
};

/// Not an object if the output has no whole report.
json last_report_in(const std::string& output) {
  const std::size_t marker = output.rfind(base::kReportMarker);
  if (marker == std::string::npos) return {};
  const std::size_t start = marker + base::kReportMarker.size();
  return json::parse(output.substr(start, output.find('\n', start) - start), nullptr, false);
}

class Runner {
 public:
  explicit Runner(const ScalingStudy& study) : study_(study), environment_(launcher::read_environment()) {
    if (const auto launcher = launcher::launcher_of_several_ranks())
      throw InputError(fmt::format("scale starts its own ranks: run it once, not under {}", *launcher));
  }

  json measure() {
    const std::set<int> counts(study_.rank_counts.begin(), study_.rank_counts.end());
    for (auto largest = counts.rbegin(); largest != counts.rend() && cores_ == 0; ++largest) warm_up(*largest);
    std::vector<Trial> trials;
    trials.reserve(counts.size());
    for (const int ranks : counts) trials.push_back({ranks});
    take_turns(trials);
    std::vector<std::vector<json>> reports;
    for (Trial& trial : trials) {
      if (!trial.reports.empty()) reports.push_back(std::move(trial.reports));
    }
    json result = summarise_runs(reports);
    if (!reports.empty()) {
      const auto largest = static_cast<int>(reports.back().front().at("ranks").size());
      if (study_.ablate) result["ablations"] = ablate(largest);
      if (study_.tune) result["tuning"] = tune(largest);
    }
    std::vector<std::string> shown = study_.command;
    if (study_.built_in) shown.front() = "ringside";
    result.update(
        {{"command", shown},
         {"cores_per_rank", cores_},
         {"repeats", study_.repeats},
         {"date", base::date_text()},
         {"failures", failures_},
         {"host", base::this_host()},
         {"machine", json::parse(topology::machine_json(launcher::discover_host(environment_, true).machine))}});
    if (study_.built_in) result["scaling"] = study_.global_batch ? "strong" : "weak";
    for (const std::string& warning : warnings_) result["warnings"].push_back(warning);
    return result;
  }

 private:
  /// Fills the page cache, and finds how many cores each rank can have. Otherwise a small run would spread over the
  /// cores that a large one has to share out, and look better than it is.
  void warm_up(int ranks) {
    study_.on_progress(fmt::format("Warming up on {}\n", base::counted(ranks, "rank")));
    const json report = run({ranks}, {"--steps=10", "--evaluate=no", "--quiet"}, "warm-up");
    if (report.is_null()) return;
    const int fewest = report.at("cores_per_rank");
    cores_ = std::min(study_.cores_per_rank.value_or(fewest), fewest);
    if (study_.cores_per_rank > fewest)
      warnings_.push_back(fmt::format("the largest run has only {} for each rank, so every run gets that many",
                                      base::counted(fewest, "core")));
  }

  /// Runs the trials in turn, so that a slow spell of the machine falls on them all.
  void take_turns(std::vector<Trial>& trials) {
    for (int repeat = 0; repeat < study_.repeats; ++repeat) {
      for (Trial& trial : trials) {
        if (std::ssize(trial.reports) < repeat) continue;  // It has failed.
        study_.on_progress(fmt::format("Run {} of {} on {}{}{}\n", repeat + 1, study_.repeats,
                                       base::counted(trial.ranks, "rank"), trial.overrides.empty() ? "" : ", with ",
                                       trial.overrides));
        std::vector<std::string> train_options;
        if (repeat != 0 || !trial.overrides.empty()) train_options.emplace_back("--evaluate=no");
        if (std::exchange(has_described_data_, true)) train_options.emplace_back("--quiet");
        json report = run(trial, train_options);
        if (!report.is_null()) trial.reports.push_back(std::move(report));
      }
    }
  }

  /// Places that no run has had, of this study or an earlier one. Otherwise a run would resume from another's
  /// checkpoint, add to its metrics, or replace its trace.
  std::vector<std::string> own_outputs(const std::string& name) {
    for (;;) {
      const std::string own = fmt::format("{}-{}", name, ++runs_named_[name]);
      std::vector<std::string> options;
      bool is_taken = false;
      const auto add = [&](const std::string& option, const std::filesystem::path& path) {
        std::error_code missing;
        is_taken = is_taken || std::filesystem::exists(path, missing);
        options.push_back(option + '=' + path.string());
      };
      for (const auto& [option, folder] : study_.output_folders) add(option, folder / own);
      for (const auto& [option, file] : study_.output_files)
        add(option, file.parent_path() / (file.stem().string() + '-' + own + file.extension().string()));
      if (!is_taken) return options;
    }
  }

  /// Returns the report of one run, or null if it fails.
  json run(const Trial& trial, const std::vector<std::string>& train_options, const char* kind = "run") {
    const std::vector<std::string> outputs = own_outputs(fmt::format("ranks-{}-{}", trial.ranks, kind));
    std::vector<std::string> command = launcher::mpirun_command(trial.ranks, study_.mpirun_options);
    if (cores_ > 0) command.emplace_back("--quiet");  // Until then, only mpirun can say why it could not launch.
    const std::string cores = cores_ > 0 ? fmt::format("cores={}", cores_) : "";
    extend(command,
           {"-x", fmt::format("RINGSIDE_OVERRIDE={},report=on,{},{}", environment_.overrides, cores, trial.overrides)});
    // mpirun would mix what the other ranks print into rank 0's report.
    if (!study_.built_in)
      extend(command, {"sh", "-c", R"([ "$OMPI_COMM_WORLD_RANK" = 0 ] || exec >/dev/null; exec "$@")", "ringside"});
    extend(command, study_.command);
    if (study_.built_in) {
      command.push_back(
          fmt::format("--global-batch={}", study_.global_batch.value_or(study_.batch_per_rank * trial.ranks)));
      extend(command, train_options);
      extend(command, outputs);
    }
    const launcher::Outcome outcome = launcher::capture(command, launcher::ignored_signals());
    // Bad input stops everything, unless it is only that there are too many ranks.
    if (outcome.status == 2 && cores_ == 0 && trial.ranks == std::ranges::min(study_.rank_counts))
      throw InputError("the program refused its input, so nothing was measured");
    json report = last_report_in(outcome.output);
    if (outcome.status == 0 && report.is_object() && report.contains("samples_per_second") && speed_of(report) > 0) {
      if (!outputs.empty()) report["outputs"] = outputs;
      return report;
    }
    const std::string cause = outcome.status != 0
                                  ? fmt::format("it ended with status {}", outcome.status)
                                  : "it gave no report with a speed: the program must train, and then call report(), "
                                    "or be a script of a Python that has the package ringside-train";
    const json failure{{"ranks", trial.ranks}, {"with", trial.overrides}, {"cause", cause}};
    if (std::find(failures_.begin(), failures_.end(), failure) == failures_.end()) failures_.push_back(failure);
    return {};
  }

  std::vector<Trial> compare(int ranks, const std::vector<std::string>& overrides) {
    std::vector<Trial> trials;
    trials.reserve(overrides.size());
    for (const std::string& setting : overrides) trials.push_back({ranks, setting});
    take_turns(trials);
    return trials;
  }

  json ablate(int ranks) {
    constexpr std::array kNames{"binding", "pinning", "prefetch", "overlap", "ring choice", "gradient compression"};
    const std::vector<Trial> trials =
        compare(ranks, {"wire=fp32", "wire=fp32,binding=off", "wire=fp32,pinning=off", "wire=fp32,prefetch=off",
                        "wire=fp32,overlap=off", "wire=fp32,rings=rank-order", "wire=bf16"});
    json rows = json::array();
    for (std::size_t index = 1; index < trials.size() && !trials[0].reports.empty(); ++index) {
      if (trials[index].reports.empty()) continue;
      // Compression is the one feature that is off in the baseline.
      const bool adds = index + 1 == trials.size();
      const Speeds with = speeds_of(trials[adds ? index : 0].reports);
      const Speeds without = speeds_of(trials[adds ? 0 : index].reports);
      rows.push_back(
          {{"name", kNames.at(index - 1)},
           {"with", with.median},
           {"without", without.median},
           {"worth", with.median / without.median},
           {"beyond_noise", study_.repeats > 1 && (with.slowest > without.fastest || with.fastest < without.slowest)}});
    }
    return rows;
  }

  json tune(int ranks) {
    json rows = json::array();
    std::string chosen;
    const auto sweep = [&](const char* key, const std::vector<int>& values) {
      std::vector<std::string> settings;
      settings.reserve(values.size());
      for (const int value : values) settings.push_back(fmt::format("{}{}={}", chosen, key, value));
      const std::size_t first = rows.size();
      for (std::size_t index = 0; const Trial& trial : compare(ranks, settings)) {
        const int value = values[index++];
        if (trial.reports.empty()) continue;
        const Speeds speeds = speeds_of(trial.reports);
        rows.push_back({{"setting", key},
                        {"value", value},
                        {"samples_per_second", speeds.median},
                        {"spread", speeds.spread()},
                        {"best", false}});
      }
      const auto best = std::max_element(
          rows.begin() + static_cast<std::ptrdiff_t>(first), rows.end(),
          [](const json& a, const json& b) { return a["samples_per_second"] < b["samples_per_second"]; });
      if (best == rows.end()) return;
      (*best)["best"] = true;
      chosen += fmt::format("{}={},", key, (*best)["value"].get<int>());
    };
    sweep("bucket", {1 << 18, 1 << 22, kDefaultBucketBytes, 100 << 20});
    std::vector<int> workers{1};
    while (workers.back() < std::min(4 * cores_, 32)) workers.push_back(2 * workers.back());
    sweep("workers", workers);
    return rows;
  }

  const ScalingStudy& study_;
  launcher::Environment environment_;
  int cores_ = 0;
  bool has_described_data_ = false;
  std::map<std::string, int> runs_named_;
  json failures_ = json::array();
  std::vector<std::string> warnings_;
};

}  // namespace

json measure_scaling(const ScalingStudy& study) { return Runner(study).measure(); }

}  // namespace ringside::scale
