#include <cmath>

#include <ringside/trainer.hpp>

#include "cli/commands.hpp"
#include "cli/fabric_options.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/json.hpp"
#include "tools/predict/all_reduce_model.hpp"
#include "tools/predict/request.hpp"
#include "tools/predict/systems.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

constexpr Quantity kSize{"SIZE", base::parse_bytes, 1, 1e15,
                         "a size of 1 byte or more, such as 4096, 2.6e9, 32M or 2.6GB"};
constexpr Quantity kRate{"RATE", base::parse_rate, 125, 1.25e14,
                         "a rate of 1kbit or more, such as 400Gbit, 4e11 or 50GB/s"};
constexpr Quantity kStep{"TIME", base::parse_seconds, 1e-9, 1e9, "a time above 0, such as 0.25 or 250ms"};
constexpr Quantity kDelay{"TIME", base::parse_seconds, 0, 1e9, "a time, such as 0.25, 250ms or 5us"};
constexpr Quantity kShare{"X", base::parse_share, 1e-6, 1, "a share above 0 and at most 1, such as 0.81 or 81%"};
constexpr Quantity kSpread{"X", base::parse_share, 0, 1, "a share from 0 to 1, such as 0.03 or 3%"};
constexpr Quantity kRatio{"X", base::parse_number, 1, 1e6, "a number, 1 or more"};

struct PredictOptions {
  predict::ClusterRequest cluster;
  FabricOptions fabric;
  std::string hosts;
  predict::JobRequest job;
  predict::StepOptions step;
  std::optional<double> target;
  bool as_json = false;
};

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
  const char* without_rate = cluster.hosts == 1 ? "does not matter on one host" : "no rate reaches it with this batch";
  answer.line("  Network", rate ? fmt::format("{} for each host reaches it", base::rate_text(*rate)) : without_rate);
  answer.line("  Batch", factor ? fmt::format("{:g} times this batch{} reaches it", *factor,
                                              samples > 0 ? fmt::format(", or a batch of {},", samples) : "")
                                : "no size reaches it");
}

predict::Cluster load_cluster(const PredictOptions& options, Arguments& warnings) {
  predict::ClusterRequest request = options.cluster;
  if (request.system.empty() == request.machine.empty())
    throw InputError(
        fmt::format("give either --machine or --system, with {}", fmt::join(predict::system_names(), " or ")));
  if (request.gpus == 0) throw InputError("give --gpus");
  if (options.fabric.file.empty() && (!options.hosts.empty() || !request.planned_rings))
    throw InputError("--hosts and --rings need --fabric");
  if (options.fabric.file.empty() && !request.hosts_per_leaf &&
      (request.network.leaf_uplink || request.oversubscription))
    throw InputError("--uplink and --oversubscription need --fabric or --hosts-per-leaf");
  if (!options.fabric.file.empty()) request.fabric = options.fabric.load();
  if (!options.hosts.empty()) request.hosts = hosts_in(options.hosts);
  return request.load(warnings);
}

int run_prediction(PredictOptions& options) {
  Arguments warnings;
  const predict::Cluster cluster = load_cluster(options, warnings);
  const predict::Job job = options.job.load(cluster.host.generation != 0, warnings);
  if (!job.workload && (options.target || !options.step.overlap || options.step.strong))
    throw InputError("--target, --scaling and --no-overlap need --step-seconds, or --report");
  if (options.step.strong && job.batch && *job.batch < cluster.gpus)
    throw InputError(fmt::format("a batch of {:g} cannot be divided among {} ranks", *job.batch, cluster.gpus));

  Answer answer;
  add_cluster(options.cluster.system + options.cluster.machine, cluster, answer);
  add_all_reduce(cluster, predict::AllReduceModel(cluster, options.step.algorithm), job.gradient_bytes, answer);
  if (job.workload) {
    add_step(cluster, *job.workload, job.batch, options.step, answer);
    if (options.target) add_target(*options.target, cluster, *job.workload, job.batch, options.step, answer);
  } else {
    answer.line("Efficiency", "unknown without --step-seconds or --report");
  }
  answer.fields["warnings"] = warnings;
  print_warnings(warnings);
  fmt::print("{}", options.as_json ? base::json_text(answer.fields) : answer.text);
  return 0;
}

}  // namespace

void add_predict(CLI::App& root) {
  CLI::App& app =
      add_command(root, "predict", "Model a run's all-reduce and scaling efficiency on any number of GPUs",
                  "ringside predict --system dgx-a100 --gpus 512 --gradient-bytes 2.6GB --step-seconds 0.5");
  PredictOptions& options = on_run(app, run_prediction);
  predict::ClusterRequest& cluster = options.cluster;
  predict::JobRequest& job = options.job;
  add_choice(app, "--system", choices_of(predict::system_names()), cluster.system,
             "A well-known host; cpu runs one rank on each, over TCP");
  add_text(app, "--machine", "FILE", cluster.machine, fmt::format("Or a description of each host: {}", kMachineHelp));
  add_integer(app, "--gpus", 1, cluster.gpus, "How many GPUs, or ranks, in all");
  add_integer(app, "--gpus-per-host", 1, cluster.gpus_per_host, "The most that are used on a host (default: all)");
  add_quantity(app, "--network", kRate, cluster.network.rate,
               "The network rate of each host (default: its own cards')");
  add_quantity(app, "--latency", kDelay, cluster.network.latency,
               "Of a hop between hosts (default: 4us for its own cards, 12us with --network, 30us on the CPU)");
  add_quantity(app, "--payload-share", kShare, cluster.network.payload_share,
               "What data gets of a network link's rate (default: 0.95, or 0.9 on the CPU)");
  add_text(app, "--fabric", "FILE", options.fabric.file, kFabricHelp);
  options.fabric.add_to(app);
  add_text(app, "--hosts", "LIST", options.hosts,
           "The job's hosts in it: a host list, or @FILE (default: the best placed)");
  add_choice(app, "--rings", {{"planned", true}, {"rank-order", false}}, cluster.planned_rings,
             "Order those hosts by the fabric, or as listed");
  add_integer(app, "--hosts-per-leaf", 1, cluster.hosts_per_leaf, "Or, with no fabric, the hosts on each leaf switch")
      ->excludes("--fabric");
  add_quantity(app, "--uplink", kRate, cluster.network.leaf_uplink, "The rate of each leaf switch's uplinks together");
  add_quantity(app, "--oversubscription", kRatio, cluster.oversubscription,
               "The rate of a switch's hosts over that of its uplinks (default: 1)");

  add_text(app, "--report", "FILE", job.report, "A measured run on one GPU: the output of 'ringside train --json'");
  add_quantity(app, "--gradient-bytes", kSize, job.gradient_bytes, "Or the gradients' size, as they are sent");
  add_quantity(app, "--step-seconds", kStep, job.step_seconds, "The time of a step on one GPU");
  add_quantity(app, "--optimizer-seconds", kDelay, job.optimizer_seconds,
               "The part of it that does not grow with the batch (default: 0)");
  add_integer(app, "--batch", 1, job.batch, "The samples in that step");
  add_integer(app, "--accumulate", 1, job.accumulate, "Do N such batches for each all-reduce and update (default: 1)");
  add_quantity(app, "--bucket-bytes", kSize, job.bucket_bytes, "The largest bucket of gradients")
      ->default_str(std::to_string(kDefaultBucketBytes));
  add_quantity(app, "--jitter", kSpread, job.jitter,
               "The standard deviation of a rank's step, over its mean (default: measured, or typical)");

  add_choice(app, "--scaling", {{"weak", false}, {"strong", true}}, options.step.strong,
             "Give each GPU that step's batch, or divide it among them");
  app.add_flag_callback(
      "--no-overlap", [&options] { options.step.overlap = false; }, "Start the all-reduce only after backward");
  add_choice(app, "--algorithm", choices_of(Arguments{"ring", "tree", "nvls"}), options.step.algorithm,
             "Use only this one, not the fastest");
  add_quantity(app, "--target", kShare, options.target,
               "Also find the network, or else the batch, that reaches this efficiency");
  app.add_flag("--json", options.as_json, "Print JSON");
}

}  // namespace ringside::cli
