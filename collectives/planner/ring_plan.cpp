#include "collectives/planner/ring_plan.hpp"

#include <algorithm>
#include <set>

#include "collectives/planner/ring_search.hpp"

namespace ringside::collectives {
namespace {

using Cycles = std::vector<Cycle>;

/// A gain by less than this factor is no reason for more rings, or for other GPUs.
constexpr double kMinGain = 1.01;

std::vector<int> vertices_of(const LinkModel& model, std::vector<int> gpus, bool across_hosts) {
  if (across_hosts) gpus.push_back(model.network());
  return gpus;
}

double total_bandwidth(const LinkModel& model, const Cycles& cycles) {
  return shared_rate(model, cycles).first * static_cast<double>(cycles.size());
}

/// The set of cycles with the most bandwidth. `single` is the best cycle alone, if that has already been looked for.
Cycles find_cycles(const LinkModel& model, const std::vector<int>& vertices, Cycle single = {}) {
  if (vertices.back() != model.network()) {
    double rate = model.nvlink_rate(vertices.front());
    for (const int gpu : vertices) rate = std::min(rate, model.nvlink_rate(gpu));
    Cycles over_nvlink = rate > 0 ? pack_cycles(model, vertices, rate, true, RingPlan::kMaxRings) : Cycles{};
    if (!over_nvlink.empty() &&
        (single.routes.empty() || total_bandwidth(model, over_nvlink) * kMinGain >= total_bandwidth(model, {single})))
      return over_nvlink;
  }
  if (single.routes.empty()) single = best_cycle(model, vertices);
  Cycles best{single};
  const double alone = total_bandwidth(model, best);
  for (const bool nvlink_only : {true, false}) {
    for (const double rate : {alone, alone / 2}) {
      if (total_bandwidth(model, best) * kMinGain >= bandwidth_bound(model, vertices, nvlink_only)) continue;
      const Cycles packed = pack_cycles(model, vertices, rate, nvlink_only, RingPlan::kMaxRings);
      if (total_bandwidth(model, packed) > total_bandwidth(model, best) * kMinGain) best = packed;
    }
  }
  return best;
}

Cycle in_given_order(const LinkModel& model, const std::vector<int>& vertices) {
  Cycle cycle{.vertices = vertices};
  for (std::size_t index = 0; index < vertices.size(); ++index) {
    cycle.routes.push_back(&model.routes(vertices[index], vertices[(index + 1) % vertices.size()]).front());
  }
  return cycle;
}

void add_ring(const LinkModel& model, const Cycle& cycle, const std::vector<int>& gpus, RingPlan& plan) {
  RingPlan::Ring& ring = plan.rings.emplace_back();
  const std::size_t size = cycle.vertices.size();
  const std::size_t start = size > gpus.size() ? 1 : 0;  // The network is the second vertex of a cycle that has it.
  for (std::size_t step = 0; step < size; ++step) {
    const int vertex = cycle.vertices[(start + step) % size];
    const LinkModel::Route& route = *cycle.routes[(start + step) % size];
    if (vertex == model.network()) {
      ring.nic_in = route.nic;
      continue;
    }
    ring.order.push_back(static_cast<int>(std::find(gpus.begin(), gpus.end(), vertex) - gpus.begin()));
    if (start == 1 && step + 1 == size) {
      ring.nic_out = route.nic;
    } else {
      plan.farthest = std::max(plan.farthest, route.relation);
    }
  }
}

/// Every choice where there are few. Otherwise, each GPU with those that are nearest to the growing set.
std::vector<std::vector<int>> choices(const LinkModel& model, const std::vector<int>& gpus, int count) {
  std::vector<std::vector<int>> all;
  if (gpus.size() <= 8) {
    std::vector<char> taken(gpus.size());
    std::fill_n(taken.begin(), count, 1);
    do {
      std::vector<int>& choice = all.emplace_back();
      for (std::size_t index = 0; index < gpus.size(); ++index) {
        if (taken[index] != 0) choice.push_back(gpus[index]);
      }
    } while (std::prev_permutation(taken.begin(), taken.end()));
    return all;
  }
  std::set<std::vector<int>> grown{{gpus.begin(), gpus.begin() + count}};
  for (const int seed : gpus) {
    std::vector<int> choice{seed};
    const auto distance = [&](int gpu) {
      int sum = 0;
      for (const int member : choice) sum += member == gpu ? 1 << 20 : model.routes(member, gpu).front().distance();
      return sum;
    };
    while (std::ssize(choice) < count)
      choice.push_back(
          *std::min_element(gpus.begin(), gpus.end(), [&](int a, int b) { return distance(a) < distance(b); }));
    std::sort(choice.begin(), choice.end());
    grown.insert(choice);
  }
  return {grown.begin(), grown.end()};
}

/// The links among these vertices, without their names. Choices with the same outline need be searched only once.
std::vector<double> outline(const LinkModel& model, const std::vector<int>& vertices) {
  std::vector<double> numbers;
  std::map<int, int> renumbered;
  for (const int from : vertices) {
    for (const int to : vertices) {
      for (const LinkModel::Route& route : model.routes(from, to)) {
        for (const auto& [link, use] : route.hops) {
          numbers.insert(numbers.end(), {static_cast<double>(renumbered.emplace(link, renumbered.size()).first->second),
                                         model.links()[link].bandwidth / use});
        }
      }
      numbers.push_back(-1);
    }
  }
  return numbers;
}

}  // namespace

RingPlan plan_rings(const topology::Machine& machine, const std::vector<int>& gpus, bool across_hosts) {
  if (gpus.size() == 1 && !across_hosts) return {.rings = {{.order = {0}}}};
  const LinkModel model(machine);
  const std::vector<int> vertices = vertices_of(model, gpus, across_hosts);
  const Cycle single = best_cycle(model, vertices);
  const Cycles cycles = find_cycles(model, vertices, single);
  RingPlan plan{.bandwidth = total_bandwidth(model, cycles),
                .bottleneck = model.links()[shared_rate(model, cycles).second].name,
                .single_ring_bandwidth = total_bandwidth(model, {single}),
                .rank_order_bandwidth = total_bandwidth(model, {in_given_order(model, vertices)})};
  for (const Cycle& cycle : cycles) add_ring(model, cycle, gpus, plan);
  return plan;
}

std::vector<int> best_connected_first(const topology::Machine& machine, std::vector<int> gpus, int count,
                                      bool across_hosts) {
  if (count >= std::ssize(gpus) || (count == 1 && !across_hosts)) return gpus;
  const LinkModel model(machine);
  std::vector<int> best;
  double best_bandwidth = 0;
  std::set<std::vector<double>> tried;
  for (const std::vector<int>& choice : choices(model, gpus, count)) {
    const std::vector<int> vertices = vertices_of(model, choice, across_hosts);
    const double bound = bandwidth_bound(model, vertices, false);
    if (bound <= best_bandwidth * kMinGain || !tried.insert(outline(model, vertices)).second) continue;
    const double bandwidth = total_bandwidth(model, find_cycles(model, vertices));
    if (bandwidth > best_bandwidth * kMinGain) std::tie(best, best_bandwidth) = std::tie(choice, bandwidth);
  }
  std::stable_partition(gpus.begin(), gpus.end(),
                        [&](int gpu) { return std::count(best.begin(), best.end(), gpu) != 0; });
  return gpus;
}

}  // namespace ringside::collectives
