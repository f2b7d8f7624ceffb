#pragma once

#include <cstdint>

namespace ringside::storage {

/// Some of a file's bytes.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + bytes; }
};

}  // namespace ringside::storage
