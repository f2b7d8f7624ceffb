#include "platform/topology/fabric/inference.hpp"

#include <fmt/core.h>

#include <utility>

#include "platform/topology/fabric/builder.hpp"

namespace ringside::topology {
namespace {

constexpr double kFasterInside = 4.0 / 3;

struct Cluster {
  /// Its direct members: hosts, and the switches that have been made so far.
  std::vector<int> hosts{};
  std::vector<int> switches{};
  double size = 1;
  /// The mean bandwidth over the pairs whose nearest common switch this is, and how many they are.
  double bandwidth = 0;
  double pairs = 0;
};

}  // namespace

int partner_in_round(int host, int round, int hosts) {
  const int circle = rounds_for(hosts);
  // The circle method: all but one stand in a circle, and whoever is opposite itself meets the one in the middle.
  if (host == circle) return round;
  const int opposite = (2 * round + circle - host) % circle;
  const int partner = opposite == host ? circle : opposite;
  return partner < hosts ? partner : -1;
}

Fabric infer_fabric(const std::vector<std::string>& hosts, std::vector<std::vector<double>> bandwidth) {
  FabricBuilder builder("the probe");
  std::vector<Cluster> clusters;
  clusters.reserve(hosts.size());
  for (const std::string& host : hosts) clusters.push_back({.hosts = {builder.new_host(host, 1)}});
  int named = 0;
  const auto make_switch = [&](Cluster& cluster) {
    const int group = builder.switches().define(fmt::format("group{}", ++named), 1);
    for (const int host : cluster.hosts) builder.switches().add_host(group, host, 1);
    for (const int child : cluster.switches) builder.switches().add_child(group, child);
    cluster = {.switches = {group}, .size = cluster.size};
  };
  // Joins the two clusters with the highest mean bandwidth between them, until one is left.
  for (std::size_t left = hosts.size(); left > 1; --left) {
    std::size_t a = 0;
    std::size_t b = 0;
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      for (std::size_t j = i + 1; j < hosts.size() && clusters[i].size > 0; ++j) {
        if (clusters[j].size > 0 && (b == 0 || bandwidth[i][j] > bandwidth[a][b])) std::tie(a, b) = std::pair(i, j);
      }
    }
    Cluster& kept = clusters[a];
    Cluster& gone = clusters[b];
    for (Cluster* side : {&kept, &gone}) {
      if (side->bandwidth > kFasterInside * bandwidth[a][b]) make_switch(*side);
    }
    const double pairs = kept.pairs + gone.pairs + kept.size * gone.size;
    kept.bandwidth =
        (kept.bandwidth * kept.pairs + gone.bandwidth * gone.pairs + bandwidth[a][b] * kept.size * gone.size) / pairs;
    kept.pairs = pairs;
    for (std::size_t other = 0; other < hosts.size(); ++other) {
      bandwidth[other][a] = bandwidth[a][other] =
          (bandwidth[a][other] * kept.size + bandwidth[b][other] * gone.size) / (kept.size + gone.size);
    }
    kept.hosts.insert(kept.hosts.end(), gone.hosts.begin(), gone.hosts.end());
    kept.switches.insert(kept.switches.end(), gone.switches.begin(), gone.switches.end());
    kept.size += std::exchange(gone.size, 0);
  }
  make_switch(clusters.front());
  return builder.finish();
}

}  // namespace ringside::topology
