#include "tools/bench/link_probe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "platform/base/json.hpp"
#include "platform/topology/fabric/inference.hpp"

namespace ringside::bench {
namespace {

/// Sends until the time is up, then an empty message. Returns the rate at which data arrived once TCP had settled.
double stream(const collectives::ControlPlane& control, int partner, const collectives::ControlPlane::Links& links,
              std::span<const std::byte> chunk, base::Seconds length) {
  const base::Clock::time_point start = base::Clock::now();
  base::Seconds first{};
  base::Seconds last{};
  double bytes = 0;
  // A rank that was kept waiting for its CPU may send or receive too little to time in that way. So it sends at least
  // one message, and the rate is then that of all that arrived.
  bool must_send = length > base::Seconds{};
  double all_bytes = 0;
  bool sending = true;
  bool receiving = true;
  for (base::Backoff idle; sending || receiving || links.out->in_flight() != 0;) {
    const base::Seconds now = base::Clock::now() - start;
    const bool is_over = now >= length && !must_send;
    bool moved = sending && links.out->try_send(is_over ? chunk.first(0) : chunk);
    if (moved) {
      sending = !is_over;
      must_send = false;
    }
    if (const auto message = receiving ? links.in->peek() : std::nullopt) {
      receiving = !message->empty();
      all_bytes += static_cast<double>(message->size());
      // On a slow link, the second message to arrive may be the first that can be timed.
      if (receiving && (now < length / 4 || first == base::Seconds{})) {
        first = now;
      } else if (receiving && (now < length || bytes == 0)) {
        last = now;
        bytes += static_cast<double>(message->size());
      }
      links.in->pop();
      moved = true;
    }
    if (idle.waited() > control.timeout())
      throw Error(
          fmt::format("probing: nothing from {} for {:g} s", control.describe(partner), control.timeout().count()));
    if (moved) {
      idle = {};
    } else {
      idle.pause();
    }
  }
  return bytes == 0 ? all_bytes / base::Seconds(base::Clock::now() - start).count() : bytes / (last - first).count();
}

}  // namespace

std::vector<int> first_ranks(const collectives::ControlPlane& control) {
  std::vector<int> ranks;
  std::set<std::string> seen;
  for (int rank = 0; rank < control.size(); ++rank) {
    if (seen.insert(control.host(rank)).second) ranks.push_back(rank);
  }
  return ranks;
}

double probe_partner(collectives::ControlPlane& control, int partner, base::Seconds length) {
  const std::vector<std::byte> chunk(collectives::kChunkBytes);
  const collectives::ControlPlane::Links links = control.connect(partner, partner);
  if (partner >= 0) stream(control, partner, links, chunk, base::Seconds{});  // MPI connects at the first message.
  control.exchange("probing", {});
  return partner >= 0 ? stream(control, partner, links, chunk, length) : 0;
}

LinkRates probe_links(collectives::ControlPlane& control, base::Seconds each_round,
                      const std::function<void(int, int)>& progress) {
  LinkRates rates;
  const std::vector<int> leaders = first_ranks(control);
  for (const int rank : leaders) rates.hosts.push_back(control.host(rank));
  const auto hosts = static_cast<int>(leaders.size());
  if (hosts < 2 || hosts > LinkRates::kMaxHosts) {
    throw InputError(
        fmt::format("the probe takes 2 to {} hosts, and this job has {}: start it with mpirun, with a rank on each",
                    LinkRates::kMaxHosts, hosts));
  }
  const auto own = static_cast<int>(std::ranges::find(leaders, control.rank()) - leaders.begin());
  std::vector<double> arrivals(own < hosts ? hosts : 0);
  for (int round = 0; round < topology::rounds_for(hosts); ++round) {
    const int other = own < hosts ? topology::partner_in_round(own, round, hosts) : -1;
    const double rate = probe_partner(control, other < 0 ? -1 : leaders[other], each_round);
    if (other >= 0) arrivals[other] = rate;
    progress(round + 1, topology::rounds_for(hosts));
  }
  const auto all = control.exchange("probing", arrivals);
  rates.bandwidth.assign(hosts, std::vector<double>(hosts));
  for (int a = 0; a < hosts; ++a) {
    for (int b = 0; b < hosts; ++b)
      rates.bandwidth[a][b] = (all[leaders[a]][b].get<double>() + all[leaders[b]][a].get<double>()) / 2;
  }
  return rates;
}

}  // namespace ringside::bench
