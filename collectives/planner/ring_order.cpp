#include "collectives/planner/ring_order.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace ringside::collectives {

std::vector<int> ring_order(const std::vector<RankLocation>& ranks) {
  std::map<std::string, std::size_t> lowest_rank;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) lowest_rank.emplace(ranks[rank].host, rank);
  const auto place = [&](int rank) {
    return std::tie(ranks[rank].host_place, lowest_rank.at(ranks[rank].host), ranks[rank].at.numa_node,
                    ranks[rank].at.path);
  };
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return place(a) < place(b); });
  return order;
}

std::vector<int> nccl_order(const std::vector<int>& hosts) {
  std::vector<int> order(hosts.size());
  std::iota(order.begin(), order.end(), 0);
  int hosts_seen = 0;
  for (const int host : hosts) {
    if (host == hosts_seen) ++hosts_seen;
    if (host < hosts_seen) continue;
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return hosts[a] < hosts[b]; });
    break;
  }
  return order;
}

}  // namespace ringside::collectives
