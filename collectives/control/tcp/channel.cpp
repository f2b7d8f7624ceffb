#include "collectives/control/tcp/channel.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

namespace ringside::collectives {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kPollMilliseconds = 50;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const char* host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host, std::to_string(port).c_str(), &hints, &found);
  if (status != 0) throw Error(gai_strerror(status));
  return {found, freeaddrinfo};
}

void set_option(const base::Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

/// The numeric host and port of one end of a socket.
std::pair<std::string, int> end_of(const base::Descriptor& socket, decltype(getsockname) ask) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t bytes = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  base::check_call(
      ask(socket.get(), address, &bytes) == 0 && getnameinfo(address, bytes, host.data(), host.size(), port.data(),
                                                             port.size(), NI_NUMERICHOST | NI_NUMERICSERV) == 0,
      "cannot find a socket's address");
  return {host.data(), std::stoi(port.data())};
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

/// Returns 0, or why it has failed.
int connect_to(const base::Descriptor& socket, const addrinfo& address) {
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
  constexpr int kConnectMilliseconds = 3000;
  pollfd connecting{socket.get(), POLLOUT, 0};
  if (poll(&connecting, 1, kConnectMilliseconds) != 1) return ETIMEDOUT;
  int error = 0;
  socklen_t bytes = sizeof error;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &bytes) == 0 ? error : errno;
}

Channel dial_once(const std::string& host, int port) {
  const Addresses addresses = resolve(host.c_str(), port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    base::Descriptor connection(socket(address->ai_family, kSocketType, 0));
    error = connect_to(connection, *address);
    if (error == 0) return Channel(std::move(connection));
  }
  throw Error(std::strerror(error));
}

}  // namespace

Channel::Channel(base::Descriptor socket) : socket_(std::move(socket)) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

void Channel::send(std::string_view message) {
  const std::uint64_t length = message.size();
  out_.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  flush();
}

bool Channel::flush() {
  while (sent_ < out_.size() && !is_closed()) {
    const ssize_t count = ::send(socket_.get(), &out_[sent_], out_.size() - sent_, MSG_NOSIGNAL);
    if (count < 0 && would_block()) return false;
    if (count < 0) break;  // `receive` closes it, once it has what was sent before the other end went.
    sent_ += count;
  }
  out_.clear();
  sent_ = 0;
  return true;
}

bool Channel::receive(std::span<char> room, std::size_t& filled) {
  while (filled < room.size() && !is_closed()) {
    const ssize_t count = recv(socket_.get(), &room[filled], room.size() - filled, 0);
    if (count < 0 && would_block()) return false;
    if (count > 0) {
      filled += count;
    } else {
      socket_ = base::Descriptor();
    }
  }
  return filled == room.size();
}

std::optional<std::string_view> Channel::peek(std::uint64_t max_bytes) {
  if (!receive({reinterpret_cast<char*>(&length_), sizeof length_}, length_filled_)) return std::nullopt;
  if (length_ > max_bytes) {
    socket_ = base::Descriptor();
    return std::nullopt;
  }
  in_.resize(length_);
  return receive(in_, filled_) ? std::optional<std::string_view>(in_) : std::nullopt;
}

void Channel::pop() { length_filled_ = filled_ = 0; }

void Channel::wait() const {
  pollfd ready{socket_.get(), static_cast<short>(out_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
  poll(&ready, 1, kPollMilliseconds);
}

std::string Channel::own_address() const { return end_of(socket_, getsockname).first; }

std::string Channel::peer_address() const { return end_of(socket_, getpeername).first; }

Listener::Listener(int port, bool loopback_only) {
  // A socket of IPv6 takes connections of both kinds, on a host that has it.
  if (!loopback_only) socket_ = base::Descriptor(socket(AF_INET6, kSocketType, 0));
  const char* host = loopback_only ? "127.0.0.1" : "0.0.0.0";
  if (socket_.valid()) {
    host = "::";
    set_option(socket_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  } else {
    socket_ = base::Descriptor(socket(AF_INET, kSocketType, 0));
  }
  set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  const Addresses address = resolve(host, port);
  const std::string subject = fmt::format("cannot listen on port {}", port);
  base::check_call(
      bind(socket_.get(), address->ai_addr, address->ai_addrlen) == 0 && listen(socket_.get(), SOMAXCONN) == 0,
      subject.c_str());
}

int Listener::port() const { return end_of(socket_, getsockname).second; }

std::optional<Channel> Listener::accept() const {
  base::Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (connection.valid()) return Channel(std::move(connection));
  base::check_call(errno != EMFILE, "cannot take a connection from another rank, so raise 'ulimit -n'");
  return std::nullopt;
}

Channel dial(const std::string& host, int port, base::Seconds patience) {
  for (const base::Clock::time_point start = base::Clock::now();;) {
    try {
      return dial_once(host, port);
    } catch (const Error& error) {
      if (base::Clock::now() - start > patience)
        throw Error(fmt::format("cannot reach port {} of {}: {}", port, host, error.what()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(kPollMilliseconds));
  }
}

}  // namespace ringside::collectives
