#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/predict/cluster.hpp"

namespace ringside::predict {

/// A training step on one GPU.
struct Workload {
  /// The share of forward and backward together that backward takes.
  static constexpr double kBackwardShare = 2.0 / 3;

  /// In the order of reduction.
  std::vector<double> bucket_bytes{};
  /// The time that grows with the batch; the part at its end in which gradients appear; and the time that does not.
  double batch_seconds = 0;
  double backward_seconds = 0;
  double fixed_seconds = 0;
  /// The standard deviation of a rank's step over its mean. Empty for a typical one.
  std::optional<double> jitter{};
  /// How many such batches are accumulated for each all-reduce and update. Only the last one's backward hides anything.
  int batches = 1;

  [[nodiscard]] double seconds() const { return batches * batch_seconds + fixed_seconds; }
  [[nodiscard]] Workload with_batch_times(double factor) const;
};

/// The buckets that `collectives::next_bucket_limit` gives. Throws an `InputError` if there would be over 100,000.
std::vector<double> split_into_buckets(double gradient_bytes, double largest);

struct StepOptions {
  /// True divides the one GPU's batch among the ranks; false gives each rank such a batch.
  bool strong = false;
  bool overlap = true;
  /// See `AllReduceModel`.
  std::string algorithm{};
};

/// A modelled step. Its parts add up to `seconds`.
struct StepPrediction {
  double seconds = 0;
  /// A rank's own work; the all-reduce that it waits for; what a hidden all-reduce takes from backward; and the wait
  /// for the slowest rank.
  double work = 0;
  double exposed = 0;
  double contention = 0;
  double straggler = 0;
  /// All the buckets' all-reduces, hidden or not.
  double communication = 0;
  /// Throughput, over that of as many lone GPUs.
  double efficiency = 1;
};

StepPrediction predict_step(const Cluster& cluster, const Workload& workload, const StepOptions& options = {});

struct Range {
  double low = 0;
  double high = 0;
};

/// The efficiencies between which the model's known errors leave the truth, for even work whose input keeps up.
Range efficiency_range(const Cluster& cluster, const Workload& workload, const StepOptions& options = {});

struct BucketChoice {
  double bytes = 0;
  double efficiency = 0;
};

/// The power of two that is best as the largest bucket. Empty if none is better than the workload's own buckets.
std::optional<BucketChoice> better_bucket(const Cluster& cluster, const Workload& workload,
                                          const StepOptions& options = {});

// Each of these changes one thing, to the least value of three significant digits that reaches the efficiency. It is
// empty if no value does.

/// A host's network rate, rounded in bits a second. Empty too for one host, where it does not matter.
std::optional<double> rate_to_reach(double efficiency, Cluster cluster, const Workload& workload,
                                    const StepOptions& options = {});
/// A multiple of the batch, from a thousandth to a million.
std::optional<double> batch_to_reach(double efficiency, const Cluster& cluster, const Workload& workload,
                                     const StepOptions& options = {});
/// A number of accumulated batches, up to a million.
std::optional<int> batches_to_reach(double efficiency, const Cluster& cluster, Workload workload,
                                    const StepOptions& options = {});

}  // namespace ringside::predict
