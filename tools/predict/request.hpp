#pragma once

// What `ringside predict` is asked, and the cluster and the workload that this describes.

#include <optional>
#include <string>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"
#include "tools/predict/cluster.hpp"
#include "tools/predict/measured_run.hpp"

namespace ringside::predict {

/// A cluster as the user describes it.
struct ClusterRequest {
  /// One of these two: the name of a well-known host, or a machine's file.
  std::string system;
  std::string machine;
  std::optional<int> gpus_per_host;
  Network network;
  std::optional<double> oversubscription;
  std::optional<int> hosts_per_leaf;
  std::optional<topology::Fabric> fabric;
  /// The job's hosts in the fabric. Without them, it takes the best placed.
  std::optional<std::vector<std::string>> hosts;
  /// False keeps the hosts in the order in which they are listed.
  bool planned_rings = true;

  /// One for each number of GPUs. Adds what it had to assume to `warnings`.
  [[nodiscard]] std::vector<Cluster> load(const std::vector<int>& sizes, std::vector<std::string>& warnings) const;

 private:
  [[nodiscard]] Cluster of_size(const topology::Machine& host, int gpus, std::vector<std::string>& warnings) const;
  [[nodiscard]] std::vector<Uplink> uplinks_in_fabric(int count, std::vector<std::string>& warnings) const;
};

/// What each GPU does.
struct Job {
  double gradient_bytes = 0;
  /// Empty without a step time.
  std::optional<Workload> workload{};
  /// The samples in that step, if known.
  std::optional<double> batch{};
  /// The runs of its report.
  std::vector<MeasuredPoint> measured{};
};

/// A job as the user describes it: by a measured run's report, or by its figures.
struct JobRequest {
  std::string report;
  std::optional<double> gradient_bytes;
  std::optional<double> step_seconds;
  std::optional<double> optimizer_seconds;
  std::optional<int> batch;
  std::optional<int> accumulate;
  std::optional<double> bucket_bytes;
  std::optional<double> jitter;

  /// Throws an `InputError` if the figures are too few, or clash.
  [[nodiscard]] Job load(bool for_gpus, std::vector<std::string>& warnings) const;

 private:
  [[nodiscard]] MeasuredRun described() const;
};

}  // namespace ringside::predict
