#include "tools/predict/request.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>
#include <ringside/trainer.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/host_choice.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "tools/predict/systems.hpp"

namespace ringside::predict {

std::vector<Cluster> ClusterRequest::load(const std::vector<int>& sizes, std::vector<std::string>& warnings) const {
  const topology::Machine host =
      system.empty() ? topology::read_machine(base::Source::load(machine)) : system_named(system);
  if (system.empty() && host.gpus.empty())
    warnings.push_back(fmt::format("{} has no GPU, so each host runs one rank on its CPU", base::printable(machine)));
  if (system.empty() && host.gpus.size() > 1 && host.gpu_links.empty()) {
    warnings.push_back(fmt::format("{} lists no NVLink, so its GPUs use PCIe; 'ringside topo --json' records any",
                                   base::printable(machine)));
  }
  std::vector<Cluster> clusters;
  for (const int gpus : sizes) {
    std::vector<std::string> own;
    clusters.push_back(of_size(host, gpus, own));
    for (const std::string& warning : own) {
      if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    }
  }
  return clusters;
}

Cluster ClusterRequest::of_size(const topology::Machine& host, int gpus, std::vector<std::string>& warnings) const {
  Cluster cluster = plan_cluster(host, gpus, gpus_per_host);
  cluster.network = network;
  cluster.network.oversubscription = oversubscription.value_or(network.oversubscription);
  if (hosts_per_leaf) cluster.network.uplinks = uplinks_of_leaves(cluster.hosts, *hosts_per_leaf);
  if (fabric) cluster.network.uplinks = uplinks_in_fabric(cluster.hosts, warnings);
  if (!cluster.network.uplinks.empty() && !network.leaf_uplink && !oversubscription)
    warnings.emplace_back("the switches are taken to be non-blocking: give --uplink or --oversubscription if not");
  if (cluster.gpus % cluster.hosts != 0) {
    warnings.push_back(fmt::format("{} GPUs do not divide evenly among {} hosts, so each is taken to have {} or {}",
                                   cluster.gpus, cluster.hosts, cluster.gpus / cluster.hosts,
                                   cluster.gpus / cluster.hosts + 1));
  }
  return cluster;
}

std::vector<Uplink> ClusterRequest::uplinks_in_fabric(int count, std::vector<std::string>& warnings) const {
  warnings.insert(warnings.end(), fabric->warnings.begin(), fabric->warnings.end());
  if (!fabric->domains.groups.empty())
    warnings.emplace_back("NVLink between hosts is not modelled: all traffic between them takes the network");
  const std::vector<std::string> names = hosts ? *hosts : fabric->names_of(fabric->available_hosts());
  std::vector<int> ring;
  std::vector<bool> is_taken(fabric->hosts.size());
  for (std::size_t place = 0; const int host : fabric->find(names)) {
    if (host < 0) throw InputError(fmt::format("the fabric has no host '{}'", base::excerpt(names[place])));
    if (!is_taken[host]) ring.push_back(host);
    is_taken[host] = true;
    ++place;
  }
  if (std::ssize(ring) < count) {
    throw InputError(
        fmt::format("the job needs {} hosts, and {} has {}", count, hosts ? "--hosts" : "the fabric", ring.size()));
  }
  ring.resize(count);
  if (planned_rings)
    ring = hosts ? topology::order_hosts(*fabric, ring) : topology::choose_hosts(*fabric, {.count = count}).hosts;
  return uplinks_of(fabric->network(), fabric->hosts.size(), ring);
}

Job JobRequest::load(bool for_gpus, std::vector<std::string>& warnings) const {
  if (report.empty() && !gradient_bytes) throw InputError("give --gradient-bytes, or --report");
  if (!report.empty() && (step_seconds || optimizer_seconds || batch))
    throw InputError("--step-seconds, --optimizer-seconds and --batch come from the report: give it or them");
  if (report.empty() && !step_seconds) {
    if (optimizer_seconds || batch || accumulate || bucket_bytes || jitter)
      throw InputError("the options that describe a step need --step-seconds, or --report");
    return {.gradient_bytes = gradient_bytes.value_or(0)};
  }
  const MeasuredRun run = report.empty() ? described() : read_measured_run(base::Source::load(report));
  warnings.insert(warnings.end(), run.warnings.begin(), run.warnings.end());
  if (run.on_cpu && for_gpus)
    warnings.emplace_back("the step was measured on a CPU, and a GPU's would be far shorter, so it would scale worse");
  const double bytes = gradient_bytes.value_or(run.gradient_bytes);
  const int batches = accumulate.value_or(1);
  Workload workload = run.workload;
  if (gradient_bytes || bucket_bytes)
    workload.bucket_bytes = split_into_buckets(bytes, bucket_bytes.value_or(kDefaultBucketBytes));
  workload.batches = batches;
  if (jitter) workload.jitter = jitter;
  return {bytes, workload, run.batch > 0 ? std::optional(run.batch * batches) : std::nullopt, run.points};
}

MeasuredRun JobRequest::described() const {
  const double fixed = optimizer_seconds.value_or(0);
  const double rest = step_seconds.value_or(0) - fixed;
  if (rest <= 0) throw InputError("--optimizer-seconds is a part of --step-seconds, so it must be less");
  return {
      .workload = {.batch_seconds = rest, .backward_seconds = rest * Workload::kBackwardShare, .fixed_seconds = fixed},
      .batch = static_cast<double>(batch.value_or(0))};
}

}  // namespace ringside::predict
