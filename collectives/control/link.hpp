#pragma once

// One direction of a connection between two ranks. Messages arrive in order, and nothing here blocks.

#include <cstddef>
#include <optional>
#include <span>

namespace ringside::collectives {

/// The largest message. It stays in a core's cache, and Open MPI sends it over TCP without first asking the receiver.
constexpr std::size_t kChunkBytes = std::size_t{60} << 10U;

class Sender {
 public:
  virtual ~Sender() = default;

  /// False if too many messages are in flight. The memory must stay unchanged while the message is in flight.
  [[nodiscard]] virtual bool try_send(std::span<const std::byte> message) = 0;
  /// How many of the latest messages are still in flight.
  [[nodiscard]] virtual std::size_t in_flight() = 0;
};

class Receiver {
 public:
  virtual ~Receiver() = default;

  /// The oldest message, if one has arrived. It is valid until `pop`.
  [[nodiscard]] virtual std::optional<std::span<const std::byte>> peek() = 0;
  virtual void pop() = 0;
};

}  // namespace ringside::collectives
