#include "collectives/planner/ring_search.hpp"

#include <algorithm>
#include <limits>
#include <map>

namespace ringside::collectives {
namespace {

using Route = LinkModel::Route;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr double kSlack = 1e-9;

struct Step {
  int to;
  const Route* route;
};

/// The ways from one vertex to the others. `nvlink_only` does not restrict those to and from the network.
std::vector<Step> steps_from(const LinkModel& model, const std::vector<int>& vertices, int from, bool nvlink_only) {
  std::vector<Step> steps;
  for (const int to : vertices) {
    for (const Route& route : model.routes(from, to)) {
      if (!nvlink_only || route.distance() == 0 || std::max(from, to) == model.network()) steps.push_back({to, &route});
    }
  }
  return steps;
}

/// Walks through every cycle, depth first, keeping count of what each link carries.
class Walk {
 public:
  Walk(const LinkModel& model, const std::vector<int>& vertices, bool nvlink_only, long budget)
      : model_(model), vertices_(vertices), steps_(model.network() + 1), load_(model.links().size()), budget_(budget) {
    for (const int from : vertices) {
      steps_[from] = steps_from(model, vertices, from, nvlink_only);
      // Among equals, the next vertex in line: successive cycles then spread over the links.
      const auto order = [&](const Step& step) { return std::pair(step.route->distance(), step.to < from); };
      std::stable_sort(steps_[from].begin(), steps_[from].end(),
                       [&](const Step& a, const Step& b) { return order(a) < order(b); });
      for (const Step& step : steps_[from]) {
        if (step.to == model.network()) exits_.emplace_back(from, step.route);
      }
    }
    std::stable_sort(exits_.begin(), exits_.end(),
                     [](auto a, auto b) { return a.second->distance() < b.second->distance(); });
  }

  /// `promising(rate, distance)` judges a partial cycle. `found(cycle, rate, distance)` returns true to stop.
  template <class Promising, class Found>
  bool each_cycle(Promising promising, Found found) {
    Cycle cycle;
    std::vector<char> visited(steps_.size());
    if (exits_.empty()) {
      cycle.vertices = {vertices_.front()};
      visited[vertices_.front()] = 1;
      return extend(cycle, visited, kUnlimited, 0, promising, found);
    }
    // The way out of the host is chosen first, so that it is not left to whichever GPU comes last.
    for (const auto& [gpu, route] : exits_) {
      cycle = {{gpu, model_.network()}, {route}};
      visited[gpu] = visited[model_.network()] = 1;
      const double rate = carry(*route, 1);
      const bool stop =
          promising(rate, route->distance()) && extend(cycle, visited, rate, route->distance(), promising, found);
      carry(*route, -1);
      visited[gpu] = 0;
      if (stop) return true;
    }
    return false;
  }

 private:
  /// Adds or removes a cycle's use of a route. Returns what each user of its fullest link then gets.
  double carry(const Route& route, double sign) {
    double rate = kUnlimited;
    for (const auto& [link, use] : route.hops) {
      load_[link] += sign * use;
      rate = std::min(rate, model_.links()[link].bandwidth / std::max(kSlack, load_[link]));
    }
    return rate;
  }

  template <class Promising, class Found>
  bool extend(Cycle& cycle, std::vector<char>& visited, double rate, int distance, Promising& promising, Found& found) {
    const bool closing = cycle.vertices.size() == vertices_.size();
    for (const Step& step : steps_[cycle.vertices.back()]) {
      if (closing ? step.to != cycle.vertices.front() : visited[step.to] != 0) continue;
      if (--budget_ < 0) return true;
      const double new_rate = std::min(rate, carry(*step.route, 1));
      const int new_distance = distance + step.route->distance();
      bool stop = false;
      if (promising(new_rate, new_distance)) {
        cycle.routes.push_back(step.route);
        if (closing) {
          stop = found(cycle, new_rate, new_distance);
        } else {
          cycle.vertices.push_back(step.to);
          visited[step.to] = 1;
          stop = extend(cycle, visited, new_rate, new_distance, promising, found);
          visited[step.to] = 0;
          cycle.vertices.pop_back();
        }
        cycle.routes.pop_back();
      }
      carry(*step.route, -1);
      if (stop) return true;
    }
    return false;
  }

  const LinkModel& model_;
  const std::vector<int>& vertices_;
  std::vector<std::vector<Step>> steps_;
  std::vector<std::pair<int, const Route*>> exits_;
  std::vector<double> load_;
  long budget_;
};

/// Each cycle that fits is kept in place while the next is looked for, and given up if that leads nowhere.
bool pack(Walk& walk, double rate, std::size_t max_cycles, std::vector<Cycle>& current, std::vector<Cycle>& best) {
  if (current.size() > best.size()) best = current;
  if (best.size() >= max_cycles) return true;
  return walk.each_cycle([&](double left, int) { return left >= rate - kSlack; },
                         [&](const Cycle& cycle, double, int) {
                           current.push_back(cycle);
                           const bool stop = pack(walk, rate, max_cycles, current, best);
                           current.pop_back();
                           return stop;
                         });
}

}  // namespace

Cycle best_cycle(const LinkModel& model, const std::vector<int>& vertices) {
  constexpr long kBudget = 120'000;  // There are 109,600 partial cycles through 8 GPUs and the network.
  Cycle best;
  double best_rate = 0;
  int best_distance = 0;
  Walk(model, vertices, false, kBudget + 2 * std::ssize(vertices))
      .each_cycle(
          [&](double rate, int distance) {
            return rate > best_rate + kSlack || (rate > best_rate - kSlack && distance < best_distance);
          },
          [&](const Cycle& cycle, double rate, int distance) {
            std::tie(best, best_rate, best_distance) = std::tie(cycle, rate, distance);
            return false;
          });
  return best;
}

std::vector<Cycle> pack_cycles(const LinkModel& model, const std::vector<int>& vertices, double rate, bool nvlink_only,
                               int max_cycles) {
  const double bound = bandwidth_bound(model, vertices, nvlink_only) / rate + 1e-6;
  std::vector<Cycle> current;
  std::vector<Cycle> best;
  constexpr long kBudget = 60'000;
  Walk walk(model, vertices, nvlink_only, kBudget);
  pack(walk, rate, static_cast<std::size_t>(std::min<double>(max_cycles, bound)), current, best);
  return best;
}

std::pair<double, int> shared_rate(const LinkModel& model, const std::vector<Cycle>& cycles) {
  std::map<int, double> load;
  for (const Cycle& cycle : cycles) {
    for (const Route* route : cycle.routes) {
      for (const auto& [link, use] : route->hops) load[link] += use;
    }
  }
  std::pair<double, int> least{kUnlimited, -1};
  for (const auto& [link, use] : load) least = std::min(least, {model.links()[link].bandwidth / use, link});
  return least.second < 0 ? std::pair(0.0, -1) : least;
}

double bandwidth_bound(const LinkModel& model, const std::vector<int>& vertices, bool nvlink_only) {
  double bound = kUnlimited;
  for (const int from : vertices) {
    std::map<int, double> ways_out;  // By the first link of each route.
    for (const Step& step : steps_from(model, vertices, from, nvlink_only)) {
      const int link = step.route->hops.front().first;
      ways_out[link] = model.links()[link].bandwidth;
    }
    double total = 0;
    for (const auto& [link, bandwidth] : ways_out) total += bandwidth;
    bound = std::min(bound, total);
  }
  return bound;
}

}  // namespace ringside::collectives
