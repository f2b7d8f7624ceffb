#pragma once

#include <string>
#include <vector>

#include "tools/predict/cluster.hpp"

namespace ringside::predict {

/// One way to do an all-reduce on a cluster, as a pipeline.
struct AlgorithmModel {
  /// "ring", "tree", "nvls", or on the CPU "ring" and "doubling".
  std::string name{};
  /// The all-reduce's bytes over its time, when it is very large, and the link that sets that.
  double rate = 0;
  std::string bottleneck{};
  /// The seconds to start it, and for the first byte to make all its hops.
  double launch = 0;
  double hops = 0;
  /// Whether later bytes travel while the first make their hops.
  bool hides_hops = false;
  /// The seconds to fill and drain the pipeline with the largest chunks. Smaller all-reduces use smaller ones.
  double fill = 0;
  /// 0 for no limit.
  double max_bytes = 0;

  [[nodiscard]] double seconds(double bytes) const;
  [[nodiscard]] bool takes(double bytes) const { return max_bytes == 0 || bytes <= max_bytes; }
};

/// The factor, either way, by which the modelled time of an all-reduce of this size is known to have been off.
double all_reduce_error(double bytes);

/// The modelled time of an all-reduce of any size: that of NCCL on GPUs, and of Ringside's own ring on the CPU.
class AllReduceModel {
 public:
  /// With `only`, that algorithm must be used: an `InputError` if the cluster cannot.
  explicit AllReduceModel(const Cluster& cluster, const std::string& only = "");

  /// Empty for one rank.
  [[nodiscard]] const std::vector<AlgorithmModel>& algorithms() const { return algorithms_; }
  /// Null for one rank.
  [[nodiscard]] const AlgorithmModel* fastest(double bytes) const;
  [[nodiscard]] double seconds(double bytes) const;

 private:
  std::vector<AlgorithmModel> algorithms_;
};

}  // namespace ringside::predict
