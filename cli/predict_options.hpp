#pragma once

// What `ringside predict` is asked, and the cluster and the workload that this describes.

#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "cli/fabric_options.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/units.hpp"
#include "platform/topology/fabric/host_choice.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "tools/predict/measured_run.hpp"
#include "tools/predict/systems.hpp"

namespace ringside::cli {

/// A kind of value that an option takes.
struct Quantity {
  const char* placeholder;
  std::optional<double> (*parse)(std::string_view);
  double least;
  double most;
  const char* expected;

  void add_to(Command& command, const std::string& name, std::optional<double>& target, const std::string& help) const {
    command.option(name, placeholder, help, [*this, &target](const std::string& given) {
      target = parse(given);
      return target && *target >= least && *target <= most ? "" : expected;
    });
  }
};

constexpr Quantity kSize{"SIZE", base::parse_bytes, 1, 1e15,
                         "a size of 1 byte or more, such as 4096, 2.6e9, 32M or 2.6GB"};
constexpr Quantity kRate{"RATE", base::parse_rate, 125, 1.25e14,
                         "a rate of 1kbit or more, such as 400Gbit, 4e11 or 50GB/s"};
constexpr Quantity kStep{"TIME", base::parse_seconds, 1e-9, 1e9, "a time above 0, such as 0.25 or 250ms"};
constexpr Quantity kDelay{"TIME", base::parse_seconds, 0, 1e9, "a time, such as 0.25, 250ms or 5us"};
constexpr Quantity kShare{"X", base::parse_share, 1e-6, 1, "a share above 0 and at most 1, such as 0.81 or 81%"};
constexpr Quantity kSpread{"X", base::parse_share, 0, 1, "a share from 0 to 1, such as 0.03 or 3%"};
constexpr Quantity kRatio{"X", base::parse_number, 1, 1e6, "a number, 1 or more"};

struct ClusterOptions {
  void add_to(Command& command) {
    command.choice("--system", predict::system_names(), system,
                   "A well-known host; cpu runs one rank on each, over TCP");
    command.text("--machine", "FILE", machine, fmt::format("Or a description of each host: {}", kMachineHelp));
    command.integer("--gpus", 1, gpus, "How many GPUs, or ranks, in all");
    command.integer("--gpus-per-host", 1, gpus_per_host, "The most that are used on a host (default: all)");
    kRate.add_to(command, "--network", network.rate, "The network rate of each host (default: its own cards')");
    kDelay.add_to(command, "--latency", network.latency,
                  "Of a hop between hosts (default: 4us for its own cards, 12us with --network, 30us on the CPU)");
    kShare.add_to(command, "--payload-share", network.payload_share,
                  "What data gets of a network link's rate (default: 0.95, or 0.9 on the CPU)");
    command.text("--fabric", "FILE", fabric.file, kFabricHelp);
    fabric.add_to(command);
    command.text("--hosts", "LIST", hosts, "The job's hosts in it: a host list, or @FILE (default: the best placed)");
    command.choice("--rings", {"planned", "rank-order"}, rings, "Order those hosts by the fabric, or as listed");
    command.integer("--hosts-per-leaf", 1, hosts_per_leaf, "Or, with no fabric, the hosts on each leaf switch");
    kRate.add_to(command, "--uplink", network.leaf_uplink, "The rate of each leaf switch's uplinks together");
    kRatio.add_to(command, "--oversubscription", oversubscription,
                  "The rate of a switch's hosts over that of its uplinks (default: 1)");
  }

  [[nodiscard]] predict::Cluster load(Arguments& warnings) const {
    if (system.empty() == machine.empty())
      throw InputError(
          fmt::format("give either --machine or --system, with {}", fmt::join(predict::system_names(), " or ")));
    if (!gpus) throw InputError("give --gpus");
    if (hosts_per_leaf && !fabric.file.empty()) throw InputError("give only one of --fabric and --hosts-per-leaf");
    if (fabric.file.empty() && (!hosts.empty() || rings != "planned"))
      throw InputError("--hosts and --rings need --fabric");
    if (fabric.file.empty() && !hosts_per_leaf && (network.leaf_uplink || oversubscription))
      throw InputError("--uplink and --oversubscription need --fabric or --hosts-per-leaf");

    const topology::Machine host =
        system.empty() ? topology::read_machine(base::Source::load(machine)) : predict::system_named(system);
    if (system.empty() && host.gpus.empty())
      warnings.push_back(fmt::format("{} has no GPU, so each host runs one rank on its CPU", base::printable(machine)));
    if (system.empty() && host.gpus.size() > 1 && host.gpu_links.empty()) {
      warnings.push_back(fmt::format("{} lists no NVLink, so its GPUs use PCIe; 'ringside topo --json' records any",
                                     base::printable(machine)));
    }
    predict::Cluster cluster = predict::plan_cluster(host, *gpus, gpus_per_host);
    cluster.network = network;
    cluster.network.oversubscription = oversubscription.value_or(network.oversubscription);
    if (hosts_per_leaf) cluster.network.uplinks = predict::uplinks_of_leaves(cluster.hosts, *hosts_per_leaf);
    if (!fabric.file.empty()) cluster.network.uplinks = uplinks_in_fabric(cluster.hosts, warnings);
    if (!cluster.network.uplinks.empty() && !network.leaf_uplink && !oversubscription)
      warnings.emplace_back("the switches are taken to be non-blocking: give --uplink or --oversubscription if not");
    if (cluster.gpus % cluster.hosts != 0) {
      warnings.push_back(fmt::format("{} GPUs do not divide evenly among {} hosts, so each is taken to have {} or {}",
                                     cluster.gpus, cluster.hosts, cluster.gpus / cluster.hosts,
                                     cluster.gpus / cluster.hosts + 1));
    }
    return cluster;
  }

  std::string system;
  std::string machine;
  std::optional<int> gpus;
  std::optional<int> gpus_per_host;
  predict::Network network;
  std::optional<double> oversubscription;
  FabricOptions fabric;
  std::string hosts;
  std::string rings = "planned";
  std::optional<int> hosts_per_leaf;

 private:
  [[nodiscard]] std::vector<predict::Uplink> uplinks_in_fabric(int count, Arguments& warnings) const {
    const topology::Fabric loaded = fabric.load();
    warnings.insert(warnings.end(), loaded.warnings.begin(), loaded.warnings.end());
    if (!loaded.domains.groups.empty())
      warnings.emplace_back("NVLink between hosts is not modelled: all traffic between them takes the network");
    const Arguments names = hosts.empty() ? loaded.names_of(loaded.available_hosts()) : hosts_in(hosts);
    std::vector<int> ring;
    std::vector<bool> is_taken(loaded.hosts.size());
    for (std::size_t place = 0; const int host : loaded.find(names)) {
      if (host < 0) throw InputError(fmt::format("the fabric has no host '{}'", base::excerpt(names[place])));
      if (!is_taken[host]) ring.push_back(host);
      is_taken[host] = true;
      ++place;
    }
    if (std::ssize(ring) < count) {
      throw InputError(fmt::format("the job needs {} hosts, and {} has {}", count,
                                   hosts.empty() ? "the fabric" : "--hosts", ring.size()));
    }
    ring.resize(count);
    if (rings == "planned")
      ring =
          hosts.empty() ? topology::choose_hosts(loaded, {.count = count}).hosts : topology::order_hosts(loaded, ring);
    return predict::uplinks_of(loaded.network(), loaded.hosts.size(), ring);
  }
};

/// What each GPU does.
struct Job {
  double gradient_bytes = 0;
  /// Empty without a step time.
  std::optional<predict::Workload> workload{};
  /// The samples in that step, if known.
  std::optional<double> batch{};
};

struct JobOptions {
  void add_to(Command& command) {
    command.text("--report", "FILE", report, "A measured run on one GPU: the output of 'ringside train --json'");
    kSize.add_to(command, "--gradient-bytes", gradient_bytes, "Or the gradients' size, as they are sent");
    kStep.add_to(command, "--step-seconds", step_seconds, "The time of a step on one GPU");
    kDelay.add_to(command, "--optimizer-seconds", optimizer_seconds,
                  "The part of it that does not grow with the batch (default: 0)");
    command.integer("--batch", 1, batch, "The samples in that step");
    command.integer("--accumulate", 1, accumulate, "Do N such batches for each all-reduce and update (default: 1)");
    kSize.add_to(command, "--bucket-bytes", bucket_bytes, "The largest bucket of gradients (default: 25M)");
    kSpread.add_to(command, "--jitter", jitter,
                   "The standard deviation of a rank's step, over its mean (default: measured, or typical)");
  }

  [[nodiscard]] Job load(bool for_gpus, Arguments& warnings) const {
    constexpr double kDefaultBucketBytes = 25 << 20U;
    if (report.empty() && !gradient_bytes) throw InputError("give --gradient-bytes, or --report");
    if (!report.empty() && (step_seconds || optimizer_seconds || batch))
      throw InputError("--step-seconds, --optimizer-seconds and --batch come from the report: give it or them");
    if (report.empty() && !step_seconds) {
      if (optimizer_seconds || batch || accumulate || bucket_bytes || jitter)
        throw InputError("the options that describe a step need --step-seconds, or --report");
      return {.gradient_bytes = gradient_bytes.value_or(0)};
    }
    const predict::MeasuredRun run =
        report.empty() ? described() : predict::read_measured_run(base::Source::load(report));
    warnings.insert(warnings.end(), run.warnings.begin(), run.warnings.end());
    if (run.on_cpu && for_gpus)
      warnings.emplace_back(
          "the step was measured on a CPU, and a GPU's would be far shorter, so it would scale worse");
    const double bytes = gradient_bytes.value_or(run.gradient_bytes);
    const int batches = accumulate.value_or(1);
    predict::Workload workload = run.workload;
    if (gradient_bytes || bucket_bytes)
      workload.bucket_bytes = predict::split_into_buckets(bytes, bucket_bytes.value_or(kDefaultBucketBytes));
    workload.batch_seconds *= batches;  // Only the last backward hides anything.
    if (jitter) workload.jitter = jitter;
    return {bytes, workload, run.batch > 0 ? std::optional(run.batch * batches) : std::nullopt};
  }

  std::string report;
  std::optional<double> gradient_bytes;
  std::optional<double> step_seconds;
  std::optional<double> optimizer_seconds;
  std::optional<int> batch;
  std::optional<int> accumulate;
  std::optional<double> bucket_bytes;
  std::optional<double> jitter;

 private:
  [[nodiscard]] predict::MeasuredRun described() const {
    const double fixed = optimizer_seconds.value_or(0);
    const double rest = step_seconds.value_or(0) - fixed;
    if (rest <= 0) throw InputError("--optimizer-seconds is a part of --step-seconds, so it must be less");
    return {.workload = {.batch_seconds = rest,
                         .backward_seconds = rest * predict::Workload::kBackwardShare,
                         .fixed_seconds = fixed},
            .batch = static_cast<double>(batch.value_or(0))};
  }
};

}  // namespace ringside::cli
