#include "collectives/control/tcp/tcp_control_plane.hpp"

#include <fmt/core.h>

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "collectives/control/tcp/channel.hpp"
#include "platform/base/json.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"

namespace ringside::collectives {
namespace {

class TcpSender final : public Sender {
 public:
  explicit TcpSender(Channel channel) : channel_(std::move(channel)) {}

  bool try_send(std::span<const std::byte> message) override {
    if (!channel_.flush()) return false;
    channel_.send({reinterpret_cast<const char*>(message.data()), message.size()});
    return true;
  }

  std::size_t in_flight() override { return channel_.flush() ? 0 : 1; }

 private:
  Channel channel_;
};

class TcpReceiver final : public Receiver {
 public:
  explicit TcpReceiver(Channel channel) : channel_(std::move(channel)) {}

  std::optional<std::span<const std::byte>> peek() override {
    const auto message = channel_.peek(kChunkBytes);
    return message ? std::optional(std::as_bytes(std::span(*message))) : std::nullopt;
  }

  void pop() override { channel_.pop(); }

 private:
  Channel channel_;
};

/// Takes a connection from each of the `callers`, which give the token and their numbers. It returns early at the
/// timeout of `control`.
std::map<int, Channel> admit(const Listener& listener, const std::string& token, const std::set<int>& callers,
                             const ControlPlane& control) {
  constexpr std::size_t kLongestNumber = 12;
  std::map<int, Channel> admitted;
  std::list<Channel> unknown;
  for (const base::Backoff backoff; admitted.size() < callers.size() && backoff.waited() <= control.timeout();
       backoff.pause()) {
    while (std::optional<Channel> caller = listener.accept()) unknown.push_back(std::move(*caller));
    unknown.remove_if([&](Channel& caller) {
      const auto greeting = caller.peek(token.size() + kLongestNumber);
      if (!greeting) return caller.is_closed();
      const auto number = greeting->starts_with(token) ? base::parse_integer(greeting->substr(token.size())) : -1;
      caller.pop();
      if (callers.contains(number.value_or(-1))) admitted.emplace(number.value_or(-1), std::move(caller));
      return true;
    });
  }
  return admitted;
}

class TcpControlPlane final : public ControlPlane {
 public:
  /// Only rank 0 has a listener.
  TcpControlPlane(const Meeting& meeting, std::optional<Listener> listener, int port, const std::string& token)
      : ControlPlane(meeting.rank, meeting.size, meeting.timeout),
        token_(token + ' '),
        one_host_(meeting.host.empty()),
        exchanges_(rank() == 0 ? size() : 1),
        posts_(exchanges_.size()) {
    if (listener) {
      admit_ranks(*listener);
      listener.reset();
    } else {
      const std::string host = one_host_ ? "127.0.0.1" : meeting.host;
      exchanges_[0] = call(host, port, rank());
      posts_[0] = call(host, port, size() + rank());
    }
    introduce(base::this_host());
  }

  [[nodiscard]] const char* name() const override { return "TCP"; }

  Links connect(int previous, int next) override {
    std::optional<Listener> listener;
    if (previous >= 0) listener.emplace(0, one_host_);
    const auto ends = exchange("connecting the ring",
                               {rank() == 0 ? "" : exchanges_[0].own_address(), listener ? listener->port() : 0});
    Links links;
    if (next >= 0)
      links.out = std::make_unique<TcpSender>(call(address_of(next, ends[next][0]), ends[next][1], rank()));
    if (!listener) return links;
    const Waiting waiting(*this);
    auto admitted = admit(*listener, token_, {previous}, *this);
    if (admitted.empty()) give_up(fmt::format("connecting the ring: nothing from {}", describe(previous)));
    links.in = std::make_unique<TcpReceiver>(std::move(admitted.at(previous)));
    return links;
  }

  /// A post starts with the rank that it is for, since rank 0 passes it on.
  void post(int to, const std::string& message) override {
    const std::lock_guard lock(post_mutex_);
    route(to, fmt::format("{} {}", to, message));
  }

  std::optional<std::string> take_post() override {
    const std::lock_guard lock(post_mutex_);
    for (std::size_t from = 0; from < posts_.size() && inbox_.empty(); ++from) {
      posts_[from].flush();
      for (; const auto post = posts_[from].peek(); posts_[from].pop())
        route(base::parse_integer(post->substr(0, post->find(' '))).value_or(0), *post);
    }
    if (inbox_.empty()) return std::nullopt;
    std::string oldest = std::move(inbox_.front());
    inbox_.pop_front();
    return oldest;
  }

  [[nodiscard]] bool has_left(int other) override {
    const std::lock_guard lock(post_mutex_);
    return other != rank() && other < std::ssize(posts_) && posts_[other].is_closed();
  }

  /// Otherwise a rank that is still being watched would take another's exit for its death.
  void close() override { all_gather("", "shutting down", timeout()); }

 private:
  [[nodiscard]] Channel call(const std::string& host, int port, int number) const {
    Channel channel = dial(host, port, timeout());
    channel.send(token_ + std::to_string(number));
    return channel;
  }

  void admit_ranks(const Listener& listener) {
    std::set<int> callers;
    for (int other = 1; other < size(); ++other) callers.insert({other, size() + other});
    auto admitted = admit(listener, token_, callers, *this);
    for (int other = 1; other < size(); ++other) {
      if (!admitted.contains(other) || !admitted.contains(size() + other)) {
        throw Error(fmt::format("rank {} has not come to port {} of rank 0 within {:g} s", other, listener.port(),
                                timeout().count()));
      }
      exchanges_[other] = std::move(admitted.at(other));
      posts_[other] = std::move(admitted.at(size() + other));
    }
  }

  /// A rank beside rank 0 may have reached that over loopback, so its own address is of no use to other hosts.
  [[nodiscard]] std::string address_of(int other, const std::string& its_own) const {
    if (other != 0 && host(other) != host(0)) return its_own;
    return rank() == 0 ? "127.0.0.1" : exchanges_[0].peer_address();
  }

  void route(int to, std::string_view post) {
    if (to == rank()) {
      inbox_.emplace_back(post.substr(post.find(' ') + 1));
    } else {
      posts_.at(rank() == 0 ? to : 0).send(post);
    }
  }

  std::vector<std::string> all_gather(const std::string& bytes, const std::string& phase,
                                      base::Seconds patience) override {
    const base::Stopwatch clock;
    const base::Seconds limit = rank() == 0 ? patience : patience + kLeadersGrace;
    const auto wait_for = [&](int other) {
      if (exchanges_[other].is_closed()) give_up(fmt::format("{}: {} has gone", phase, describe(other)));
      if (clock.elapsed() > limit || is_cancelled())
        give_up(fmt::format("{}: nothing from {} for {:g} s", phase, describe(other), patience.count()));
      exchanges_[other].wait();
    };
    const auto receive = [&](int from) {
      Channel& channel = exchanges_[from];
      for (channel.flush(); !channel.peek(); channel.flush()) wait_for(from);
      std::string message(channel.peek().value_or(""));
      channel.pop();
      return message;
    };
    if (rank() != 0) {
      exchanges_[0].send(bytes);
      return nlohmann::json::from_cbor(receive(0));
    }
    std::vector<std::string> parts{bytes};
    for (int from = 1; from < size(); ++from) parts.push_back(receive(from));
    std::string joined;
    nlohmann::json::to_cbor(parts, joined);
    for (int to = 1; to < size(); ++to) exchanges_[to].send(joined);
    for (int to = 1; to < size(); ++to) {
      while (!exchanges_[to].flush()) wait_for(to);
    }
    return parts;
  }

  std::string token_;
  bool one_host_;
  /// By the rank at the other end. Posts have channels of their own, since another thread sends and takes them.
  std::vector<Channel> exchanges_;
  std::mutex post_mutex_;
  std::vector<Channel> posts_;
  std::deque<std::string> inbox_;
};

std::optional<Listener> listener_for(const Meeting& meeting, int port) {
  return meeting.rank == 0 ? std::optional(Listener(port, meeting.host.empty())) : std::nullopt;
}

}  // namespace

std::unique_ptr<ControlPlane> meet_at_port(const Meeting& meeting, int port, const std::string& token) {
  return std::make_unique<TcpControlPlane>(meeting, listener_for(meeting, port), port, token);
}

std::unique_ptr<ControlPlane> meet_through_store(const Meeting& meeting, const KeyValueStore& store) {
  constexpr const char* kKey = "invitation";
  std::optional<Listener> listener = listener_for(meeting, 0);
  if (listener) {
    std::random_device random;
    store.set(kKey,
              fmt::format("{} {:08x}{:08x}{:08x}{:08x}", listener->port(), random(), random(), random(), random()));
  }
  const std::string invitation = store.get(kKey);
  return std::make_unique<TcpControlPlane>(meeting, std::move(listener), std::stoi(invitation), invitation);
}

}  // namespace ringside::collectives
