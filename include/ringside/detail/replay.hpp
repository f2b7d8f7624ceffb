#pragma once

// What a trainer needs of a model whose training passes can be captured once and then replayed. No part of the API.

#include <cstdint>
#include <span>
#include <string>

#include <ringside/loader.hpp>

namespace ringside::detail {

/// The trainer calls it between steps, with the device idle, and keeps the ranks' choices the same.
class Replay {
 public:
  /// Captures a pass for each size among `parts`, and proves it on their samples. The model must have trained on other
  /// batches of those sizes. It changes only the gradients. Returns why it cannot replay, or nothing if it will now.
  [[nodiscard]] virtual std::string capture(std::span<const Batch> parts, std::uint64_t seed) = 0;
  /// Whether a plain pass would fit in the device's memory beside the capture.
  [[nodiscard]] virtual bool leaves_room() const = 0;
  /// Frees the capture. Passes are plain again.
  virtual void release() = 0;
  /// Frees it, and keeps nothing for another.
  virtual void give_up() = 0;

 protected:
  ~Replay() = default;
};

}  // namespace ringside::detail
