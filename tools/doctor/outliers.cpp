#include "tools/doctor/outliers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/base/units.hpp"
#include "tools/doctor/link_checks.hpp"

namespace ringside::doctor {
namespace {

/// A rate below this share of the usual one is an outlier. Half the lanes, or one generation less, gives 0.5.
constexpr double kOutlier = 0.7;

/// Of two middle values it is the higher, so that one slow host of two stands out.
double upper_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

std::map<int, double> usual_copies(const std::vector<HostResult>& hosts, const topology::Machine& good) {
  std::map<int, std::vector<double>> rates;
  for (const HostResult& host : hosts) {
    for (const auto& [gpu, rate] : host.copies) rates[gpu].push_back(rate);
  }
  std::map<int, double> usual;
  for (const auto& [gpu, all] : rates) {
    usual[gpu] = upper_median(all);
    if (gpu == HostResult::kNoGpu || gpu >= std::ssize(good.gpus)) continue;
    for (const auto& [node, gigabytes] : good.gpus[gpu].measured_bandwidth)
      usual[gpu] = std::max(usual[gpu], gigabytes * 1e9);
  }
  return usual;
}

/// A host is judged by its best link, since another may cross a thin uplink or lead to a slow host.
double usual_link(const std::vector<HostResult>& hosts) {
  std::vector<double> rates;
  for (const HostResult& host : hosts) {
    if (const auto best = host.best_link()) rates.push_back(*best);
  }
  return upper_median(rates);
}

bool is_below(const HostResult& host, double rate) { return host.best_link().value_or(rate) < kOutlier * rate; }

std::vector<Pairing> neighbour_rounds(int hosts) {
  std::vector<Pairing> rounds;
  // Two hosts have one link between them. In a ring of odd length, the link that closes it needs a round of its own.
  for (int first = 0; first < (hosts > 2 ? hosts : hosts - 1); ++first) {
    const int second = (first + 1) % hosts;
    const std::size_t round = second == 0 && hosts % 2 == 1 ? 2 : first % 2;
    if (round == rounds.size()) rounds.emplace_back(hosts, -1);
    rounds[round][first] = second;
    rounds[round][second] = first;
  }
  return rounds;
}

Pairing slow_pairs(const std::vector<HostResult>& hosts, Pairing round) {
  const double usual = usual_link(hosts);
  for (std::size_t host = 0; host < round.size(); ++host) {
    if (round[host] >= 0 && hosts[host].links.at(round[host]) >= kOutlier * usual) round[host] = -1;
  }
  return round;
}

/// Pairs each host whose links were all slow with the nearest sound one in a direction, 1 or -1.
Pairing second_opinions(const std::vector<HostResult>& hosts, int direction) {
  const auto count = static_cast<int>(hosts.size());
  const double usual = usual_link(hosts);
  Pairing pairing(count, -1);
  for (int suspect = 0; suspect < count; ++suspect) {
    if (!is_below(hosts[suspect], usual)) continue;
    for (int step = 1; step < count && pairing[suspect] < 0; ++step) {
      const int other = (suspect + count + direction * step) % count;
      if (pairing[other] >= 0 || is_below(hosts[other], usual)) continue;
      pairing[suspect] = other;
      pairing[other] = suspect;
    }
  }
  return pairing;
}

/// A few pairs take turns, so that they cannot disturb each other. Many would take too long.
std::vector<Pairing> in_turns(const Pairing& pairing) {
  constexpr std::size_t kMostTurns = 4;
  std::vector<Pairing> turns;
  for (int host = 0; host < std::ssize(pairing); ++host) {
    if (pairing[host] < host) continue;
    if (turns.size() == kMostTurns) return {pairing};
    Pairing& turn = turns.emplace_back(pairing.size(), -1);
    turn[host] = pairing[host];
    turn[pairing[host]] = host;
  }
  return turns;
}

void judge_links(std::vector<HostResult>& hosts) {
  const double usual = usual_link(hosts);
  for (int index = 0; index < std::ssize(hosts); ++index) {
    HostResult& host = hosts[index];
    const double best = host.best_link().value_or(0);
    if (!is_below(host, usual)) {
      for (const auto& [other, rate] : host.links) {
        if (other < index || rate >= kOutlier * usual || is_below(hosts[other], usual)) continue;
        note(host.findings,
             fmt::format("the link to {} carries {}, where {} is usual, but both hosts are faster with others",
                         hosts[other].name, base::rate_text(rate), base::rate_text(usual)),
             "look at the switches between them: 'ringside fabric probe' finds thin uplinks");
      }
      continue;
    }
    const std::string message =
        fmt::format("its best link carries {}, where {} is usual", base::rate_text(best), base::rate_text(usual));
    // Its only neighbour on the same switch may be the slow one, and all its other links may cross an uplink.
    const auto worse =
        std::ranges::find_if(host.links, [&](const auto& link) { return is_below(hosts[link.first], best); });
    if (worse == host.links.end()) {
      warn(host.findings, message, "check its network card, its cable and its port on the switch");
    } else {
      const std::string& name = hosts[worse->first].name;
      note(host.findings,
           fmt::format("{}, but beside the slower {} it cannot be told whether this host is at fault", message, name),
           fmt::format("check again once {} is mended", name));
    }
  }
}

}  // namespace

bool HostResult::is_bad() const { return std::ranges::any_of(findings, is_problem); }

std::optional<double> HostResult::best_link() const {
  std::optional<double> best;
  for (const auto& [other, rate] : links) best = std::max(best.value_or(0), rate);
  return best;
}

void survey_links(std::vector<HostResult>& hosts, const std::function<std::vector<double>(const Pairing&)>& measure) {
  const auto run = [&](const Pairing& pairing) {
    if (std::ranges::max(pairing) < 0) return;
    const std::vector<double> arrivals = measure(pairing);
    for (std::size_t host = 0; host < hosts.size(); ++host) {
      if (pairing[host] < 0) continue;
      double& best = hosts[host].links[pairing[host]];
      best = std::max(best, std::min(arrivals[host], arrivals[pairing[host]]));
    }
  };
  const std::vector<Pairing> rounds = neighbour_rounds(static_cast<int>(hosts.size()));
  for (const Pairing& round : rounds) run(round);
  for (const Pairing& round : rounds) run(slow_pairs(hosts, round));
  for (const int direction : {1, -1, 1, -1}) {
    for (const Pairing& turn : in_turns(second_opinions(hosts, direction))) run(turn);
  }
}

std::vector<std::set<int>> slow_copies(const std::vector<HostResult>& hosts, const topology::Machine& good) {
  const std::map<int, double> usual = usual_copies(hosts, good);
  std::vector<std::set<int>> slow(hosts.size());
  for (std::size_t index = 0; index < hosts.size(); ++index) {
    for (const auto& [gpu, rate] : hosts[index].copies) {
      if (rate < kOutlier * usual.at(gpu)) slow[index].insert(gpu);
    }
  }
  return slow;
}

void name_outliers(std::vector<HostResult>& hosts, const topology::Machine& good) {
  const std::map<int, double> usual = usual_copies(hosts, good);
  const std::vector<std::set<int>> slow = slow_copies(hosts, good);
  for (std::size_t index = 0; index < hosts.size(); ++index) {
    HostResult& host = hosts[index];
    for (const int gpu : slow[index]) {
      const bool in_memory = gpu == HostResult::kNoGpu;
      warn(host.findings,
           fmt::format("copies {} reach {}, where {} is usual",
                       in_memory ? "within its memory" : "to GPU " + host.gpus.at(gpu),
                       base::with_prefix(host.copies.at(gpu), "B/s"), base::with_prefix(usual.at(gpu), "B/s")),
           fmt::format("look for other work on the host; if there is none, {}",
                       in_memory ? "check its memory modules" : kMendPcie));
    }
  }
  judge_links(hosts);
  for (HostResult& host : hosts) std::ranges::stable_sort(host.findings, {}, &Finding::severity);
}

}  // namespace ringside::doctor
