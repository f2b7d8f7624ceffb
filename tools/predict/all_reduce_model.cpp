#include "tools/predict/all_reduce_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::predict {
namespace {

// From the cost model of NCCL 2.28 (src/graph/tuning.cc), for its LL128 protocol.
constexpr double kRingHopOnNvlink = 1.9e-6;
constexpr double kRingHopOnPcie = 2.5e-6;
constexpr double kTreeHop = 1.25e-6;
constexpr double kTreeYield = 0.92;

// Fitted, once for all systems, to the rows that tests/tools/predict/published.json marks.
constexpr double kLaunch = 25e-6;
/// The bytes, and the network's latencies, that a pipeline holds: a ring's in all, and a tree's at each hop.
constexpr double kRingFillBytes = 9e6;
constexpr double kRingFillLatencies = 9;
constexpr double kTreeFillBytes = 0.85e6;
constexpr double kTreeFillLatencies = 18;
/// How many times its fill a transfer must last before the chunks near their largest size.
constexpr double kChunkGrowth = 2.5;

/// 100 Gbit/s. A slower network is taken for fewer cards of this rate, and not for slower cards.
constexpr double kSlowestCard = 12.5e9;

struct Generation {
  /// Fitted: what rings get of the planner's NVLink rate, and the fill of each hop inside a host.
  double nvlink_yield;
  double hop_fill;
  /// NCCL's: the most bus bandwidth of a tree's channel, on two hosts and on more; and NVLS's efficiency.
  double tree_on_two;
  double tree_on_more;
  double nvls_yield;
};

/// Those before Volta take its figures, and those after Hopper its fitted ones.
Generation traits_of(int generation) {
  if (generation >= 100) return {0.985, 9e-6, 42.8e9, 24e9, 0.74};
  if (generation >= 90) return {0.985, 9e-6, 41.4e9, 36e9, 0.85};
  if (generation >= 80) return {0.975, 19e-6, 23.6e9, 17.8e9, 0};
  return {generation >= 70 ? 1.06 : 1, 4e-6, 18.5e9, 10e9, 0};
}

/// The narrowest of several links.
struct Limit {
  double rate = HUGE_VAL;
  std::string link{};

  void narrow(double other_rate, const std::string& other_link) {
    if (other_rate < rate) *this = {other_rate, other_link};
  }
};

/// A ring's bus bandwidth between hosts, or the trees' bytes a second.
Limit network_limit(const Cluster& cluster, bool for_trees) {
  const Network& network = cluster.network;
  const double host_load = for_trees ? cluster.tree_edges / 2.0 : 1;
  Limit limit{cluster.rate() * cluster.payload_share() / host_load, "the network link of each host"};
  if (cluster.host.across > 0) limit.narrow(cluster.host.across / host_load, cluster.host.across_bottleneck);
  for (const Uplink& uplink : network.uplinks) {
    const double rate = uplink.level == 0 && network.leaf_uplink
                            ? *network.leaf_uplink
                            : cluster.rate() * uplink.hosts / network.oversubscription;
    limit.narrow(rate * cluster.payload_share() / (for_trees ? uplink.tree_edges / 2.0 : uplink.ring_edges),
                 uplink.level == 0
                     ? "the uplink of a leaf switch"
                     : fmt::format("the uplink of a switch {} above the leaves", base::counted(uplink.level, "level")));
  }
  return limit;
}

/// Each link of a ring carries the bytes this many times.
double passes(int ranks) { return 2.0 * (ranks - 1) / ranks; }

std::vector<AlgorithmModel> on_cpus(const Cluster& cluster) {
  constexpr double kMaxDoubledBytes = 16 << 10U;
  const Limit limit = network_limit(cluster, false);
  return {{.name = "ring",
           .rate = limit.rate / passes(cluster.gpus),
           .bottleneck = limit.link,
           .hops = 2 * (cluster.gpus - 1) * cluster.latency()},
          {.name = "doubling",
           .rate = limit.rate / (cluster.gpus - 1),
           .bottleneck = limit.link,
           .hops = std::ceil(std::log2(cluster.gpus)) * cluster.latency(),
           .max_bytes = kMaxDoubledBytes / cluster.gpus}};
}

std::vector<AlgorithmModel> on_gpus(const Cluster& cluster) {
  const HostLinks& host = cluster.host;
  const Generation traits = traits_of(host.generation);
  const double per_host = static_cast<double>(cluster.gpus) / cluster.hosts;
  const double inside = host.inside * (host.over_nvlink ? traits.nvlink_yield : 1);
  AlgorithmModel ring{
      .name = "ring",
      .rate = inside / passes(cluster.gpus),
      .bottleneck = host.inside_bottleneck,
      .launch = kLaunch,
      .hops = 2 * (cluster.gpus - cluster.hosts) * (host.over_nvlink ? kRingHopOnNvlink : kRingHopOnPcie),
      .hides_hops = true,
      .fill = 2 * (per_host - 1) * traits.hop_fill};
  // The NVSwitches do the sums, two hops from every GPU.
  AlgorithmModel nvls{.name = "nvls",
                      .rate = host.inside * traits.nvls_yield * (per_host - 1) / per_host,
                      .bottleneck = "the sums in the NVSwitches",
                      .launch = kLaunch,
                      .hops = 4 * kTreeHop,
                      .fill = ring.fill};
  const bool has_nvls = traits.nvls_yield > 0 && host.over_nvswitch && per_host >= 3;
  if (cluster.hosts == 1) return has_nvls ? std::vector{ring, nvls} : std::vector{ring};

  const double latency = cluster.latency();
  const double usable = std::min(cluster.rate(), host.across / cluster.payload_share());
  const double card = std::max(kSlowestCard, usable / host.cards);
  const Limit ring_limit = network_limit(cluster, false);
  ring.rate = ring_limit.rate / passes(cluster.gpus);
  ring.bottleneck = ring_limit.link;
  ring.hops += 2 * (cluster.hosts - 1) * latency;
  ring.fill += kRingFillBytes / card + kRingFillLatencies * latency;

  // Up the trees and down again, after `depth` hops inside each host.
  const double levels = std::ceil(std::log2(cluster.hosts));
  const auto over_trees = [&](AlgorithmModel model, double depth) {
    Limit limit = network_limit(cluster, true);
    limit.narrow(model.rate, model.bottleneck);
    model.rate = kTreeYield * limit.rate;
    model.bottleneck = limit.link;
    model.hops = 2 * (depth * kTreeHop + levels * latency);
    model.fill += 2 * ((depth + levels) * kTreeFillBytes / card + levels * kTreeFillLatencies * latency);
    return model;
  };
  const double channels = std::max(1.0, usable / card);
  Limit chain{channels * (cluster.hosts == 2 ? traits.tree_on_two : traits.tree_on_more) / 2,
              "what each channel of a tree can sum"};
  if (inside > 0) chain.narrow(inside / 2, host.inside_bottleneck);
  const AlgorithmModel tree =
      over_trees({.name = "tree", .rate = chain.rate, .bottleneck = chain.link, .launch = kLaunch}, per_host - 1);
  return has_nvls ? std::vector{ring, tree, over_trees(nvls, 2)} : std::vector{ring, tree};
}

}  // namespace

double AlgorithmModel::seconds(double bytes) const {
  const double transfer = bytes / rate;
  const double filling = fill > 0 ? fill * std::sqrt(transfer / (transfer + kChunkGrowth * fill)) : 0;
  return launch + (hides_hops ? std::hypot(hops, transfer) : hops + transfer) + filling;
}

double all_reduce_error(double bytes) {
  // The worst in docs/benchmarks.md: 19% short from 32 MiB up, and 2.5 times at 32 KiB, which is ten halvings below.
  const double halvings = std::clamp(std::log2(0x1p25 / bytes), 0.0, 10.0);
  return 1.25 * std::exp2(halvings / 10);
}

AllReduceModel::AllReduceModel(const Cluster& cluster, const std::string& only) {
  if (cluster.gpus == 1) return;
  algorithms_ = cluster.host.generation == 0 ? on_cpus(cluster) : on_gpus(cluster);
  if (!only.empty()) std::erase_if(algorithms_, [&](const AlgorithmModel& model) { return model.name != only; });
  if (algorithms_.empty()) {
    throw InputError(fmt::format(
        "this job cannot use {}: tree needs GPUs on several hosts, and nvls needs three or more of Hopper or later on "
        "NVSwitches",
        only));
  }
}

const AlgorithmModel* AllReduceModel::fastest(double bytes) const {
  const AlgorithmModel* best = nullptr;
  for (const AlgorithmModel& model : algorithms_) {
    if (best == nullptr || (model.takes(bytes) && model.seconds(bytes) < best->seconds(bytes))) best = &model;
  }
  return best;
}

double AllReduceModel::seconds(double bytes) const {
  const AlgorithmModel* best = fastest(bytes);
  return best == nullptr ? 0 : best->seconds(bytes);
}

}  // namespace ringside::predict
