#pragma once

#include <functional>
#include <optional>
#include <string>

#include "platform/base/clock.hpp"

namespace ringside::storage {

/// Marks a wait for storage until the end of its scope, so that the watchdog can name a file that hangs. An inner one
/// hides the outer, whose time then starts anew.
class StorageWait {
 public:
  /// Names what is being read. The watchdog's thread calls it, so it must not block.
  using Subject = std::function<std::string()>;

  struct Longest {
    std::string subject;
    base::Seconds waited;
  };

  explicit StorageWait(Subject subject);
  StorageWait(const StorageWait&) = delete;
  StorageWait& operator=(const StorageWait&) = delete;
  ~StorageWait();

  /// The longest wait of any thread, if it has lasted for over `least`. Call it as often as a `Stopwatch` needs.
  static std::optional<Longest> longest(base::Seconds least);

 private:
  Subject subject_;
  const Subject* outer_;
};

}  // namespace ringside::storage
