#include "tools/predict/step_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include <ringside/error.hpp>

#include "collectives/planner/buckets.hpp"
#include "tools/predict/all_reduce_model.hpp"

namespace ringside::predict {
namespace {

// Fitted, once for all systems, to the rows that tests/tools/predict/published.json marks.
/// A step's delays are independent, so their variance grows with its length: by this many seconds squared a second.
constexpr double kVarianceRate = 2e-4;
/// That law is not known to hold for steps of a few milliseconds.
constexpr double kMaxTypicalJitter = 0.08;

/// Assumed. NCCL's kernels take processors from backward, which loses this much of the time that it hides.
constexpr double kContention = 0.2;

constexpr std::size_t kMaxBuckets = 100'000;

/// The mean of the largest of some standard normal values, by Blom's approximation.
double expected_maximum(int count) {
  if (count == 1) return 0;
  const double tail = 0.625 / (count + 0.25);
  double low = 0;
  double high = 10;
  for (int round = 0; round < 40; ++round) {
    const double middle = (low + high) / 2;
    double& bound = std::erfc(middle / std::numbers::sqrt2) / 2 > tail ? low : high;
    bound = middle;
  }
  return low;
}

/// The least number of three significant digits, from 10^`first` to 10^`last`, that is enough, if larger is better.
std::optional<double> least_that(int first, int last, const std::function<bool(double)>& is_enough) {
  constexpr int kPerDecade = 900;
  const auto value = [&](int index) {
    const int exponent = first - 2 + index / kPerDecade;
    const double digits = 100 + index % kPerDecade;
    return exponent < 0 ? digits / std::pow(10, -exponent) : digits * std::pow(10, exponent);
  };
  int low = -1;
  int high = (last - first) * kPerDecade;
  if (!is_enough(value(high))) return std::nullopt;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    int& bound = is_enough(value(middle)) ? high : low;
    bound = middle;
  }
  return value(high);
}

/// `error` is 1 for all-reduces that are as much slower than modelled as any has been, and -1 for as much faster.
StepPrediction step_with(double error, const Cluster& cluster, const Workload& workload, const StepOptions& options) {
  const AllReduceModel all_reduce(cluster, options.algorithm);
  const Workload own = workload.with_batch_times(options.strong ? 1.0 / cluster.gpus : 1);
  const double backward = options.overlap ? own.backward_seconds : 0;
  const double gradient_bytes = std::accumulate(own.bucket_bytes.begin(), own.bucket_bytes.end(), 0.0);
  StepPrediction step{.work = own.seconds()};

  // Gradients appear at an even rate, and each bucket waits for the one before. Times are from the end of backward.
  double to_come = gradient_bytes;
  double finish = -backward;
  double last = 0;
  for (double last_bytes = 0; const double bytes : own.bucket_bytes) {
    if (bytes != last_bytes) last = all_reduce.seconds(bytes) * std::pow(all_reduce_error(bytes), error);
    last_bytes = bytes;
    to_come -= bytes;
    finish = std::max(finish, -backward * to_come / gradient_bytes) + last;
    step.communication += last;
  }
  step.exposed = std::max(0.0, finish);
  // A slower backward matters only once it holds up the last bucket.
  const double slowing = cluster.host.generation == 0 ? 0 : kContention * (step.communication - step.exposed);
  step.contention = std::max(0.0, slowing + last - step.exposed);

  const double jitter = own.jitter.value_or(std::min(kMaxTypicalJitter, std::sqrt(kVarianceRate / step.work)));
  step.straggler = expected_maximum(cluster.gpus) * jitter * step.work;
  step.seconds = step.work + step.exposed + step.contention + step.straggler;
  step.efficiency = workload.seconds() / step.seconds / (options.strong ? cluster.gpus : 1);
  return step;
}

}  // namespace

Workload Workload::with_batch_times(double factor) const {
  Workload scaled = *this;
  scaled.batch_seconds *= factor;
  scaled.backward_seconds *= factor;
  return scaled;
}

std::vector<double> split_into_buckets(double gradient_bytes, double largest) {
  std::vector<double> buckets;
  const auto largest_bytes = static_cast<std::size_t>(std::min(largest, 0x1p63));
  std::size_t limit = 0;
  double left = gradient_bytes;
  while (left > 0) {
    if (buckets.size() == kMaxBuckets) {
      throw InputError(fmt::format("{:.0f} bytes make over {} buckets of {:.0f}: give a larger --bucket-bytes",
                                   gradient_bytes, kMaxBuckets, largest));
    }
    limit = collectives::next_bucket_limit(limit, largest_bytes);
    left -= buckets.emplace_back(std::min(left, static_cast<double>(limit)));
  }
  return buckets;
}

StepPrediction predict_step(const Cluster& cluster, const Workload& workload, const StepOptions& options) {
  return step_with(0, cluster, workload, options);
}

Range efficiency_range(const Cluster& cluster, const Workload& workload, const StepOptions& options) {
  // Published efficiencies of even work lie from 0.957 to 1.033 times the modelled ones.
  constexpr Range kError{0.95, 1.04};
  if (cluster.gpus == 1) return {1, 1};
  return {kError.low * step_with(1, cluster, workload, options).efficiency,
          std::min(1.0, kError.high * step_with(-1, cluster, workload, options).efficiency)};
}

std::optional<BucketChoice> better_bucket(const Cluster& cluster, const Workload& workload,
                                          const StepOptions& options) {
  const double bytes = std::accumulate(workload.bucket_bytes.begin(), workload.bucket_bytes.end(), 0.0);
  std::optional<BucketChoice> best;
  double most = predict_step(cluster, workload, options).efficiency;
  Workload tried = workload;
  for (int power = 18; std::exp2(power - 1) < bytes || power == 18; ++power) {
    const double largest = std::exp2(power);
    if (bytes / largest > kMaxBuckets / 2.0) continue;
    tried.bucket_bytes = split_into_buckets(bytes, largest);
    const double efficiency = predict_step(cluster, tried, options).efficiency;
    if (efficiency > most * (1 + 1e-9)) best = {largest, most = efficiency};
  }
  return best;
}

std::optional<double> rate_to_reach(double efficiency, Cluster cluster, const Workload& workload,
                                    const StepOptions& options) {
  if (cluster.hosts == 1) return std::nullopt;
  const auto bits = least_that(3, 15, [&](double bits_per_second) {
    cluster.network.rate = bits_per_second / 8;
    return predict_step(cluster, workload, options).efficiency >= efficiency;
  });
  return bits ? std::optional(*bits / 8) : std::nullopt;
}

std::optional<double> batch_to_reach(double efficiency, const Cluster& cluster, const Workload& workload,
                                     const StepOptions& options) {
  return least_that(-3, 6, [&](double factor) {
    return predict_step(cluster, workload.with_batch_times(factor), options).efficiency >= efficiency;
  });
}

std::optional<int> batches_to_reach(double efficiency, const Cluster& cluster, Workload workload,
                                    const StepOptions& options) {
  const auto least = least_that(0, 6, [&](double batches) {
    workload.batches = static_cast<int>(batches);
    return predict_step(cluster, workload, options).efficiency >= efficiency;
  });
  return least ? std::optional(static_cast<int>(*least)) : std::nullopt;
}

}  // namespace ringside::predict
