#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace ringside::pipeline {

/// A thread that prepares for batches before the workers come to them, a stretch of batches at a time.
class ReadAhead {
 public:
  /// Prepares for batches [first, end), unless `stopping` is set meanwhile. False ends the thread. What it throws is
  /// dropped: the worker that reads the sample meets the same fault, and reports it.
  using Prepare = std::function<bool(std::uint64_t first, std::uint64_t end, const std::atomic<bool>& stopping)>;

  /// It stays up to `lead` stretches ahead of the one that the workers are in.
  ReadAhead(std::uint64_t stretch_batches, std::uint64_t lead, Prepare prepare);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead();

  /// The workers have started on this batch.
  void follow(std::uint64_t batch);

 private:
  void work();

  std::uint64_t stretch_batches_;
  std::uint64_t lead_;
  Prepare prepare_;

  std::mutex mutex_;
  std::condition_variable moved_;
  /// In stretches: the one that the workers are in, and the next to prepare for.
  std::uint64_t current_ = 0;
  std::uint64_t next_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace ringside::pipeline
