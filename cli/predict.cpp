#include <cmath>

#include "cli/commands.hpp"
#include "cli/predict_options.hpp"
#include "platform/base/json.hpp"
#include "tools/predict/all_reduce_model.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

/// Built in both forms at once.
struct Answer {
  json fields{{"version", 1},          {"modelled", true},        {"efficiency", nullptr},
              {"speedup", nullptr},    {"step_seconds", nullptr}, {"samples_per_second", nullptr},
              {"step_parts", nullptr}, {"hidden_share", nullptr}, {"buckets", nullptr},
              {"target", nullptr}};
  std::string text = "Modelled, not measured\n";

  void line(std::string_view label, const std::string& rest) { text += fmt::format("{:<12}{}\n", label, rest); }
};

void add_cluster(const std::string& name, const predict::Cluster& cluster, Answer& answer) {
  const bool networked = cluster.hosts > 1;
  answer.fields.update({{"system", name},
                        {"gpus", cluster.gpus},
                        {"hosts", cluster.hosts},
                        {"network_bits_per_second", networked ? json(cluster.rate() * 8) : json()},
                        {"latency_seconds", networked ? json(cluster.latency()) : json()}});
  answer.line(
      "Cluster",
      fmt::format("{} on {} x {}{}", base::counted(cluster.gpus, cluster.host.generation == 0 ? "rank" : "GPU"),
                  cluster.hosts, base::printable(name),
                  networked ? fmt::format(", with {} for each host and {} for each hop",
                                          base::rate_text(cluster.rate()), base::seconds_text(cluster.latency()))
                            : ""));
}

void add_all_reduce(const predict::Cluster& cluster, const predict::AllReduceModel& model, double bytes,
                    Answer& answer) {
  const predict::AlgorithmModel* best = model.fastest(bytes);
  const double seconds = model.seconds(bytes);
  const double bus_rate = best != nullptr ? bytes / seconds * 2 * (cluster.gpus - 1) / cluster.gpus : 0;
  json all = json::array();
  for (const predict::AlgorithmModel& one : model.algorithms()) {
    if (one.takes(bytes))
      all.push_back({{"name", one.name}, {"seconds", one.seconds(bytes)}, {"bottleneck", one.bottleneck}});
  }
  answer.fields.update({{"gradient_bytes", static_cast<std::uint64_t>(bytes)},
                        {"allreduce_seconds", seconds},
                        {"busbw", bus_rate / 1e9},
                        {"algorithm", best != nullptr ? json(best->name) : json()},
                        {"bottleneck", best != nullptr ? json(best->bottleneck) : json()},
                        {"algorithms", all}});
  if (best == nullptr) return answer.line("All-reduce", "none, with one rank");
  answer.line("All-reduce",
              fmt::format("{} for {} in one piece, by {}: {}/s of bus bandwidth", base::seconds_text(seconds),
                          base::bytes_text(bytes), best->name, base::bytes_text(bus_rate)));
  answer.line("Bottleneck", base::printable(best->bottleneck));
}

void add_step(const predict::Cluster& cluster, const predict::Workload& workload, std::optional<double> batch,
              const predict::StepOptions& options, Answer& answer) {
  const predict::StepPrediction step = predict::predict_step(cluster, workload, options);
  const double speedup = step.efficiency * cluster.gpus;
  const double hidden = step.communication > 0 ? std::max(0.0, 1 - step.exposed / step.communication) : 0;
  const double speed = batch.value_or(0) / workload.seconds() * speedup;
  answer.fields.update({{"efficiency", step.efficiency},
                        {"speedup", speedup},
                        {"step_seconds", step.seconds},
                        {"samples_per_second", batch ? json(speed) : json()},
                        {"step_parts",
                         {{"work", step.work},
                          {"all_reduce", step.exposed},
                          {"contention", step.contention},
                          {"straggler", step.straggler}}},
                        {"hidden_share", step.communication > 0 ? json(hidden) : json()},
                        {"buckets", workload.bucket_bytes.size()}});
  answer.line("Step", fmt::format("{}: work {}, exposed all-reduce {}, contention {}, slowest rank {}",
                                  base::seconds_text(step.seconds), base::seconds_text(step.work),
                                  base::seconds_text(step.exposed), base::seconds_text(step.contention),
                                  base::seconds_text(step.straggler)));
  if (step.communication > 0) {
    answer.line("Buckets",
                fmt::format("{}, which take {}, {:.0f}% of it hidden behind backward", workload.bucket_bytes.size(),
                            base::seconds_text(step.communication), hidden * 100));
  }
  answer.line("Efficiency", fmt::format("{:.1f}%, or {:.1f} times one {}{}", step.efficiency * 100, speedup,
                                        cluster.host.generation == 0 ? "rank" : "GPU",
                                        batch ? fmt::format(": {:.1f} samples/s", speed) : ""));
}

void add_target(double target, const predict::Cluster& cluster, const predict::Workload& workload,
                std::optional<double> batch, const predict::StepOptions& options, Answer& answer) {
  const bool is_met = predict::predict_step(cluster, workload, options).efficiency >= target;
  const auto rate = predict::rate_to_reach(target, cluster, workload, options);
  const auto factor = predict::batch_to_reach(target, cluster, workload, options);
  const auto samples = std::llround(std::ceil(factor.value_or(0) * batch.value_or(0) - 1e-9));
  answer.fields["target"] = {{"efficiency", target},
                             {"met", is_met},
                             {"network_bits_per_second", rate ? json(*rate * 8) : json()},
                             {"batch_factor", factor},
                             {"batch", samples > 0 ? json(samples) : json()}};
  answer.line("Target", fmt::format("{:.4g}% is {}", target * 100, is_met ? "met" : "not met"));
  answer.line("  Network", rate                 ? fmt::format("{} for each host reaches it", base::rate_text(*rate))
                           : cluster.hosts == 1 ? "does not matter on one host"
                                                : "no rate reaches it with this batch");
  answer.line("  Batch", factor ? fmt::format("{:g} times this batch{} reaches it", *factor,
                                              samples > 0 ? fmt::format(", or a batch of {},", samples) : "")
                                : "no size reaches it");
}

}  // namespace

int predict_command(const Arguments& arguments) {
  ClusterOptions cluster_options;
  JobOptions job_options;
  predict::StepOptions step_options;
  std::string scaling = "weak";
  std::optional<double> target;
  bool no_overlap = false;
  bool as_json = false;
  Command command("predict", "Models a training run's all-reduce and scaling efficiency on any number of GPUs.",
                  "ringside predict --system dgx-a100 --gpus 512 --gradient-bytes 2.6GB --step-seconds 0.5");
  cluster_options.add_to(command);
  job_options.add_to(command);
  command.choice("--scaling", {"weak", "strong"}, scaling, "Give each GPU that step's batch, or divide it among them");
  command.flag("--no-overlap", no_overlap, "Start the all-reduce only after backward");
  command.choice("--algorithm", {"ring", "tree", "nvls"}, step_options.algorithm, "Use only this one, not the fastest");
  kShare.add_to(command, "--target", target, "Also find the network, or else the batch, that reaches this efficiency");
  command.flag("--json", as_json, "Print JSON");
  if (!command.parse(arguments)) return 0;
  step_options.strong = scaling == "strong";
  step_options.overlap = !no_overlap;

  Arguments warnings;
  const predict::Cluster cluster = cluster_options.load(warnings);
  const Job job = job_options.load(cluster.host.generation != 0, warnings);
  if (!job.workload && (target || no_overlap || step_options.strong))
    throw InputError("--target, --scaling and --no-overlap need --step-seconds, or --report");
  if (step_options.strong && job.batch && *job.batch < cluster.gpus)
    throw InputError(fmt::format("a batch of {:g} cannot be divided among {} ranks", *job.batch, cluster.gpus));

  Answer answer;
  add_cluster(cluster_options.system + cluster_options.machine, cluster, answer);
  add_all_reduce(cluster, predict::AllReduceModel(cluster, step_options.algorithm), job.gradient_bytes, answer);
  if (job.workload) {
    add_step(cluster, *job.workload, job.batch, step_options, answer);
    if (target) add_target(*target, cluster, *job.workload, job.batch, step_options, answer);
  } else {
    answer.line("Efficiency", "unknown without --step-seconds or --report");
  }
  answer.fields["warnings"] = warnings;
  print_warnings(warnings);
  fmt::print("{}", as_json ? base::json_text(answer.fields) : answer.text);
  return 0;
}

}  // namespace ringside::cli
