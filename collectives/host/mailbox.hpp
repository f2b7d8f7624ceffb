#pragma once

// What a rank keeps in memory that its host's other ranks can see. All zeros is the starting state.

#include <array>
#include <atomic>
#include <cstdint>

#include "collectives/collective.hpp"
#include "collectives/host/doorbell.hpp"

namespace ringside::collectives {

constexpr std::size_t kCacheLine = 64;

/// Where some bytes are: in a shared buffer, by its number, or else in the mailbox itself.
struct Envelope {
  static constexpr std::uint64_t kInMailbox = 0;

  std::uint64_t buffer;
  std::uint64_t offset;
  std::uint64_t bytes;
};

/// One rank's shared memory: its end of the ring's link, and what it shows to all for `Direct`.
struct Mailbox {
  static constexpr std::size_t kSlots = 16;
  static constexpr std::size_t kNoticeBytes = std::size_t{8} << 10U;

  /// What the rank tells all the others as it starts a collective. The bell's count says which one.
  struct alignas(kCacheLine) Notice {
    Doorbell bell;
    Signature signature;
    Envelope data;
    alignas(kCacheLine) std::array<std::uint8_t, kNoticeBytes> values;
  };

  // The queue of messages from the previous rank in the ring.
  alignas(kCacheLine) Doorbell doorbell;
  alignas(kCacheLine) std::atomic<std::uint64_t> posted;
  std::array<Envelope, kSlots> envelopes;
  alignas(kCacheLine) std::atomic<std::uint64_t> taken;
  alignas(kCacheLine) std::array<std::array<std::byte, kChunkBytes>, kSlots> slots;

  /// Used in turn, since a slower rank may still be reading the last one.
  std::array<Notice, 2> notices;
};

}  // namespace ringside::collectives
