#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>

#include <ringside/device.hpp>

#include "platform/base/descriptor.hpp"

namespace ringside::collectives {

/// Zeroed memory that other processes of the same user can map. It has no name in any file system, so it does not
/// count against /dev/shm, and it goes when its last user does, even after `kill -9`.
class Segment {
 public:
  explicit Segment(std::size_t bytes);
  /// Maps the segment that `address` describes, while its owner still holds it. Throws if that is out of reach.
  static Buffer attach(const nlohmann::json& address);

  [[nodiscard]] nlohmann::json address() const;
  /// Keeps the memory, which no one can attach to once the segment is gone.
  [[nodiscard]] Buffer take() { return std::move(memory_); }

 private:
  base::Descriptor file_;
  Buffer memory_;
};

}  // namespace ringside::collectives
