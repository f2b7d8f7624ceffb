#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "platform/base/clock.hpp"
#include "platform/base/descriptor.hpp"

namespace ringside::collectives {

/// Whole messages over a TCP connection. Only `wait` blocks. Once the other end has gone, nothing more arrives and what
/// is sent is dropped.
class Channel {
 public:
  Channel() = default;
  explicit Channel(base::Descriptor socket);

  /// Queues a copy, and sends as much as the kernel takes.
  void send(std::string_view message);
  /// Sends more of the queue, and returns whether it is empty.
  bool flush();
  /// The oldest message, if all of it has arrived. It is valid until `pop`. One above `max_bytes` closes the channel.
  std::optional<std::string_view> peek(std::uint64_t max_bytes = UINT32_MAX);
  void pop();
  /// Sleeps until there is something to read or room to send, for a twentieth of a second at most.
  void wait() const;

  [[nodiscard]] bool is_closed() const { return !socket_.valid(); }
  /// The numeric addresses of this end and of the other.
  [[nodiscard]] std::string own_address() const;
  [[nodiscard]] std::string peer_address() const;

 private:
  /// Reads into what is left of `room`, and returns whether that is full.
  bool receive(std::span<char> room, std::size_t& filled);

  base::Descriptor socket_;
  std::string out_;
  std::size_t sent_ = 0;
  /// A message is its length, and then its bytes.
  std::uint64_t length_ = 0;
  std::size_t length_filled_ = 0;
  std::string in_;
  std::size_t filled_ = 0;
};

/// A port that is open for as long as this lives.
class Listener {
 public:
  /// Port 0 takes any that is free. Throws if the port is taken.
  Listener(int port, bool loopback_only);

  [[nodiscard]] int port() const;
  /// Does not block.
  [[nodiscard]] std::optional<Channel> accept() const;

 private:
  base::Descriptor socket_;
};

/// Tries until the port is open, and throws after `patience`.
Channel dial(const std::string& host, int port, base::Seconds patience);

}  // namespace ringside::collectives
