#include "tests/support/thread_ranks.hpp"

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "runtime/session/rank.hpp"

namespace ringside::test {
namespace {

/// Holds only views, so a sender that changes a message in flight spoils the result.
struct Wire {
  std::mutex mutex;
  std::deque<std::span<const std::byte>> messages;
};

class WireEnd final : public collectives::Sender, public collectives::Receiver {
 public:
  explicit WireEnd(Wire& wire) : wire_(wire) {}

  bool try_send(std::span<const std::byte> message) override {
    const std::lock_guard lock(wire_.mutex);
    if (wire_.messages.size() == 2) return false;
    wire_.messages.push_back(message);
    return true;
  }
  std::size_t in_flight() override {
    const std::lock_guard lock(wire_.mutex);
    return wire_.messages.size();
  }
  std::optional<std::span<const std::byte>> peek() override {
    const std::lock_guard lock(wire_.mutex);
    return wire_.messages.empty() ? std::nullopt : std::optional(wire_.messages.front());
  }
  void pop() override {
    const std::lock_guard lock(wire_.mutex);
    wire_.messages.pop_front();
  }

 private:
  Wire& wire_;
};

struct Hall {
  std::mutex mutex;
  std::condition_variable arrived;
  std::map<int, std::map<int, std::string>> rounds;
  /// By connection and sender.
  std::map<std::pair<int, int>, Wire> wires;
};

class ThreadControlPlane final : public collectives::ControlPlane {
 public:
  ThreadControlPlane(Hall& hall, int rank, const RankSetup& setup)
      : collectives::ControlPlane(rank, setup.ranks, setup.timeout), hall_(hall) {
    introduce(setup.hosts.empty() ? "here" : setup.hosts.at(rank));
  }

  Links connect(int previous, int next) override {
    const std::lock_guard lock(hall_.mutex);
    ++connections_;
    const auto end = [&](int sender) { return std::make_unique<WireEnd>(hall_.wires[{connections_, sender}]); };
    return {.in = previous < 0 ? nullptr : end(previous), .out = next < 0 ? nullptr : end(rank())};
  }

 private:
  std::vector<std::string> all_gather(const std::string& bytes, const std::string& phase,
                                      base::Seconds patience) override {
    std::unique_lock lock(hall_.mutex);
    auto& round = hall_.rounds[rounds_++];
    round[rank()] = bytes;
    hall_.arrived.notify_all();
    if (!hall_.arrived.wait_for(lock, patience, [&] { return static_cast<int>(round.size()) == size(); })) {
      throw Error("a rank never reached " + phase);
    }
    std::vector<std::string> all;
    all.reserve(round.size());
    for (const auto& [from, theirs] : round) all.push_back(theirs);
    return all;
  }

  Hall& hall_;
  int rounds_ = 0;
  int connections_ = 0;
};

}  // namespace

void run_control_planes(const RankSetup& setup, const std::function<void(collectives::ControlPlane&)>& body) {
  Hall hall;
  std::vector<std::future<void>> ranks;
  ranks.reserve(setup.ranks);
  for (int rank = 0; rank < setup.ranks; ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      ThreadControlPlane control(hall, rank, setup);
      body(control);
    }));
  }
  for (auto& rank : ranks) rank.get();
}

void run_ranks(const RankSetup& setup, const std::function<void(Context&)>& body) {
  run_control_planes(setup, [&](collectives::ControlPlane& control) {
    const base::Log log;
    session::Warnings warnings(control, log);
    detail::Rank rank(control, log, warnings, std::make_shared<session::Activity>(), {.placement = {.cpus = {0}}},
                      setup.device(control.rank()), {.mode = setup.rings, .connector = setup.connector});
    rank.ring.connect();
    body(rank.context);
  });
}

}  // namespace ringside::test
