#include <set>

#include <ringside/trainer.hpp>

#include "cli/commands.hpp"
#include "cli/fabric_options.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/output_file.hpp"
#include "tools/predict/curve.hpp"
#include "tools/predict/systems.hpp"

namespace ringside::cli {
namespace {

constexpr std::size_t kMaxSizes = 64;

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
  std::set<int> sizes;
  FabricOptions fabric;
  std::string hosts;
  predict::JobRequest job;
  predict::StepOptions step;
  std::optional<double> target;
  std::string html;
  bool as_json = false;
};

std::vector<predict::Cluster> load_clusters(const PredictOptions& options, Arguments& warnings) {
  predict::ClusterRequest request = options.cluster;
  if (request.system.empty() == request.machine.empty())
    throw InputError(
        fmt::format("give either --machine or --system, with {}", fmt::join(predict::system_names(), " or ")));
  if (options.sizes.empty()) throw InputError("give --gpus");
  if (options.fabric.file.empty() && (!options.hosts.empty() || !request.planned_rings))
    throw InputError("--hosts and --rings need --fabric");
  if (options.fabric.file.empty() && !request.hosts_per_leaf &&
      (request.network.leaf_uplink || request.oversubscription))
    throw InputError("--uplink and --oversubscription need --fabric or --hosts-per-leaf");
  if (!options.fabric.file.empty()) request.fabric = options.fabric.load();
  if (!options.hosts.empty()) request.hosts = hosts_in(options.hosts);
  return request.load({options.sizes.begin(), options.sizes.end()}, warnings);
}

int run_prediction(PredictOptions& options) {
  Arguments warnings;
  const std::vector<predict::Cluster> clusters = load_clusters(options, warnings);
  const predict::Question question{.system = options.cluster.system + options.cluster.machine,
                                   .clusters = clusters,
                                   .job = options.job.load(clusters.front().host.generation != 0, warnings),
                                   .step = options.step,
                                   .target = options.target};
  if (!question.job.workload &&
      (options.target || !options.step.overlap || options.step.strong || !options.html.empty()))
    throw InputError("--target, --scaling, --no-overlap and --html need --step-seconds, or --report");
  base::check_outputs({{"--html", options.html}},
                      {{"--report", options.job.report},
                       {"--machine", options.cluster.machine},
                       {"--fabric", options.fabric.file},
                       {"--names", options.fabric.names},
                       {"--hosts", options.hosts.starts_with('@') ? options.hosts.substr(1) : ""}});

  const predict::Curve curve = predict::trace_curve(question, warnings);
  print_warnings(curve.warnings);
  base::write_results({.files = {{options.html, options.html.empty() ? "" : predict::curve_html(question, curve)}},
                       .printed = options.as_json ? predict::curve_json(curve) : predict::curve_text(curve)});
  return 0;
}

}  // namespace

void add_predict(CLI::App& root) {
  CLI::App& app =
      add_command(root, "predict", "Model a run's all-reduce and scaling efficiency on any number of GPUs",
                  "ringside predict --system dgx-a100 --gpus 8,64,512 --gradient-bytes 2.6GB --step-seconds 0.5");
  PredictOptions& options = on_run(app, run_prediction);
  predict::ClusterRequest& cluster = options.cluster;
  predict::JobRequest& job = options.job;
  add_choice(app, "--system", choices_of(predict::system_names()), cluster.system,
             "A well-known host; cpu runs one rank on each, over TCP");
  add_text(app, "--machine", "FILE", cluster.machine, fmt::format("Or a description of each host: {}", kMachineHelp));
  const auto read_sizes = [&sizes = options.sizes](const std::string& list) {
    for (const std::string_view item : base::split(list, ','))
      sizes.insert(base::parse_integer(base::trim(item)).value_or(0));
    // "4,096" is one number to its writer.
    return *sizes.begin() >= 1 && sizes.size() <= kMaxSizes && list.find(",0") == std::string::npos;
  };
  add_checked(app, "--gpus", "LIST", "How many GPUs, or ranks, in all. Several, such as 8,64,512, give a curve",
              fmt::format("up to {} whole numbers of 1 or more, such as 4096 or 8,64,512", kMaxSizes), read_sizes);
  add_integer(app, "--gpus-per-host", 1, cluster.gpus_per_host, "The most that are used on a host (default: all)");
  add_quantity(app, "--network", kRate, cluster.network.rate,
               "The network rate of each host (default: its own cards')");
  add_quantity(app, "--latency", kDelay, cluster.network.latency,
               "Of a hop between hosts (default: 4us, or 12us if the host's cards are not known, or 30us on the CPU)");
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

  add_text(app, "--report", "FILE", job.report,
           "Measured runs: the output of 'ringside train --json' or 'ringside scale --json'");
  add_quantity(app, "--gradient-bytes", kSize, job.gradient_bytes, "Or the gradients' size, as they are sent");
  add_quantity(app, "--step-seconds", kStep, job.step_seconds, "The time of a step on one GPU");
  add_quantity(app, "--optimizer-seconds", kDelay, job.optimizer_seconds,
               "The part of it that does not grow with the batch (default: 0)");
  add_integer(app, "--batch", 1, job.batch, "The samples in that step");
  add_integer(app, "--accumulate", 1, job.accumulate, "Do N such batches for each all-reduce and update (default: 1)");
  add_quantity(app, "--bucket-bytes,--bucket-size", kSize, job.bucket_bytes, "The largest bucket of gradients")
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
               "Also find the network, batch, accumulation or bucket size that reaches this efficiency");
  add_text(app, "--html", "FILE", options.html, "Also write the curve as a page");
  app.add_flag("--json", options.as_json, "Print JSON");
}

}  // namespace ringside::cli
