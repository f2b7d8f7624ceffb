#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include <ringside/buffer.hpp>

namespace ringside::storage {

/// Threads that fetch pieces of objects, in the order of asking. There are enough to hide the latency of small ones,
/// and large ones take turns at a bounded amount of memory.
class Fetcher {
 public:
  /// Is given a buffer of the piece's size. What it throws is dropped: whoever reads the piece meets the same fault.
  using Fetch = std::function<void(std::span<char>)>;

  static Fetcher& shared();

  /// Does nothing if it `has` that piece.
  void add(const std::string& key, std::size_t bytes, Fetch fetch);
  /// Whether the piece is waiting or under way.
  [[nodiscard]] bool has(const std::string& key);

 private:
  struct Job {
    std::string key;
    std::size_t bytes;
    Fetch fetch;
  };

  Fetcher() = default;
  [[nodiscard]] bool can_start() const;
  void offer();
  void work();

  std::mutex mutex_;
  std::condition_variable offered_;
  std::deque<Job> queue_;
  std::unordered_set<std::string> keys_;
  std::size_t bytes_under_way_ = 0;
  /// Large buffers are used again, since fresh pages cost about as much as filling them.
  std::vector<Buffer> spare_;
  int threads_ = 0;
  int idle_threads_ = 0;
};

}  // namespace ringside::storage
