#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "collectives/collective.hpp"

namespace ringside::collectives {

/// What one member of a ring sends and receives in a collective, over any transport.
///
/// The elements are cut into a segment for each rank. While reducing, for size - 1 steps, a member adds what it
/// receives to its own values and passes the sum on, after which it holds its own finished segment. While gathering,
/// for as many steps, finished segments go round. Each sum is thus made once, so all members end with the same bits. A
/// broadcast gathers segments of which only the root's has elements.
///
/// A step is cut into chunks, which are numbered through the whole operation: the n-th that one member sends is the
/// n-th that the next receives. Some may be empty, and those never travel.
class RingSchedule {
 public:
  struct Range {
    std::size_t first;
    std::size_t count;
  };

  /// `ring` lists the ranks, and must outlive the schedule.
  RingSchedule(std::span<const int> ring, int rank, const Signature& signature, std::size_t chunk_elements)
      : ring_(ring),
        position_(std::find(ring.begin(), ring.end(), rank) - ring.begin()),
        signature_(signature),
        elements_(signature.elements(static_cast<int>(ring.size()))),
        chunk_elements_(chunk_elements),
        chunks_per_step_(((is(Kind::kBroadcast) ? elements_ : (elements_ + size() - 1) / size()) + chunk_elements - 1) /
                         chunk_elements),
        reducing_steps_(is(Kind::kAllReduce) || is(Kind::kReduceScatter) ? size() - 1 : 0),
        steps_(reducing_steps_ + (is(Kind::kReduceScatter) ? 0 : size() - 1)) {}

  [[nodiscard]] int previous() const { return ring_[(position_ + size() - 1) % size()]; }
  [[nodiscard]] int next() const { return ring_[(position_ + 1) % size()]; }
  [[nodiscard]] std::size_t chunks() const { return steps_ * chunks_per_step_; }
  [[nodiscard]] Range sent(std::size_t chunk) const { return range(position_, chunk); }
  [[nodiscard]] Range received(std::size_t chunk) const { return range(position_ + size() - 1, chunk); }
  /// Whether a received chunk is added to what is there, rather than replacing it; and whether that is the last term.
  [[nodiscard]] bool reduces(std::size_t chunk) const { return chunk / chunks_per_step_ < reducing_steps_; }
  [[nodiscard]] bool finishes(std::size_t chunk) const { return chunk / chunks_per_step_ + 1 == reducing_steps_; }

  /// A chunk passes on what arrived one step earlier.
  [[nodiscard]] bool may_send(std::size_t chunk, std::size_t chunks_received) const {
    return chunk < chunks() && chunk < chunks_received + chunks_per_step_;
  }
  /// A finished chunk replaces values that were sent while reducing, and they must have left.
  [[nodiscard]] bool may_receive(std::size_t chunk, std::size_t chunks_delivered) const {
    return chunk < chunks() && chunk < chunks_delivered + (size() - 1) * chunks_per_step_;
  }

 private:
  using Kind = Signature::Kind;

  [[nodiscard]] bool is(Kind kind) const { return signature_.kind == kind; }
  [[nodiscard]] std::size_t size() const { return ring_.size(); }

  [[nodiscard]] std::size_t segment_start(std::size_t rank) const {
    if (is(Kind::kBroadcast)) return static_cast<int>(rank) > signature_.root ? elements_ : 0;
    return rank * (elements_ / size()) + std::min(rank, elements_ % size());
  }

  [[nodiscard]] Range range(std::size_t sender, std::size_t chunk) const {
    const std::size_t step = chunk / chunks_per_step_ + (reducing_steps_ == 0 ? 0 : 1);
    const auto owner = static_cast<std::size_t>(ring_[(sender + 2 * size() - step) % size()]);
    const std::size_t end = segment_start(owner + 1);
    const std::size_t first = std::min(end, segment_start(owner) + chunk % chunks_per_step_ * chunk_elements_);
    return {first, std::min(chunk_elements_, end - first)};
  }

  std::span<const int> ring_;
  std::size_t position_;
  Signature signature_;
  std::size_t elements_;
  std::size_t chunk_elements_;
  std::size_t chunks_per_step_;
  std::size_t reducing_steps_;
  std::size_t steps_;
};

}  // namespace ringside::collectives
