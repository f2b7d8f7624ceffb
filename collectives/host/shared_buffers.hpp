#pragma once

#include <map>
#include <mutex>
#include <span>

#include "collectives/host/mailbox.hpp"

namespace ringside::collectives {

/// The live buffers from `ShmLinks::allocate`. Ranks allocate together, so a number means the same to all of them.
class SharedBuffers {
 public:
  explicit SharedBuffers(int own_rank) : own_rank_(own_rank) {}

  /// `views` has each rank's buffer, where this process can see it.
  std::uint64_t add(std::map<int, std::span<std::byte>> views) {
    const std::lock_guard lock(mutex_);
    live_[++last_number_] = std::move(views);
    return last_number_;
  }

  void remove(std::uint64_t number) {
    const std::lock_guard lock(mutex_);
    live_.erase(number);
  }

  /// Where these bytes lie in this rank's buffers. If they are in none, they must go through a mailbox.
  Envelope address(const void* start, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    for (auto& [number, views] : live_) {
      const auto own = views.find(own_rank_);
      if (own == views.end()) continue;
      const std::uintptr_t offset =
          reinterpret_cast<std::uintptr_t>(start) - reinterpret_cast<std::uintptr_t>(own->second.data());
      if (offset < own->second.size()) return {number, offset, bytes};
    }
    return {Envelope::kInMailbox, 0, bytes};
  }

  /// The bytes that another rank's `address` stands for.
  std::span<std::byte> open(int rank, const Envelope& envelope) {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(envelope.buffer);
    if (found == live_.end() || envelope.offset + envelope.bytes > found->second[rank].size()) {
      throw Error("a rank overran a buffer from Communicator::allocate, or this rank has already freed its own");
    }
    return found->second[rank].subspan(envelope.offset, envelope.bytes);
  }

 private:
  int own_rank_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::map<int, std::span<std::byte>>> live_;
  std::uint64_t last_number_ = Envelope::kInMailbox;
};

}  // namespace ringside::collectives
