#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <ringside/loader.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "pipeline/loader/normalizer.hpp"
#include "pipeline/loader/read_ahead.hpp"
#include "pipeline/loader/sample_reader.hpp"
#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// The engine of a `Loader`. Batch n always uses slot n modulo the depth, in pinned memory and then on the device.
/// Workers take the earliest samples that nobody has, a few at a time, so a slow one holds up only its own batch.
class Prefetcher {
 public:
  Prefetcher(Device& device, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  const Batch& next();
  void seek(std::uint64_t position);
  [[nodiscard]] const Sampler& sampler() const { return sampler_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] const detail::BatchInfo& info() const { return info_; }
  [[nodiscard]] LoaderStatistics statistics();

 private:
  struct Slot {
    std::byte* host = nullptr;
    std::byte* device = nullptr;
    /// One more than the number of the last batch that was staged here, or that failed to be.
    std::uint64_t staged = 0;
    std::size_t unread = 0;
    std::vector<Damage> skipped{};
    /// Of the batch's earliest sample that failed, so that it does not depend on the workers' timing.
    std::exception_ptr error{};
    std::size_t failed_at = 0;
    Event copy_started{};
    Event copied{};
    bool copy_timed = true;
    Event last_used{};
  };

  /// Samples [first, end) of a batch.
  struct Claim {
    std::uint64_t batch;
    BatchSpan span;
    std::size_t first;
    std::size_t end;
  };

  void work();
  [[nodiscard]] bool has_work() const {
    return !seeking_ && claimed_ < (prefetch_ ? released_ + slots_.size() : wanted_);
  }
  Claim claim(std::size_t samples);
  void account(const Claim& claim, Reading& reading, double seconds);
  void stage(const Claim& claim, std::unique_lock<std::mutex>& lock);
  static double take_copy_seconds(Slot& slot);
  void count_skipped(Slot& slot);
  void end_lease();
  void stop() noexcept;
  Slot& slot_of(std::uint64_t batch) { return slots_[batch % slots_.size()]; }

  std::shared_ptr<const Dataset> dataset_;
  Sampler sampler_;
  detail::BatchInfo info_;
  SampleReader reader_;
  std::size_t targets_offset_ = 0;
  Buffer pinned_;
  Buffer on_device_;
  std::optional<Normalizer> normalizer_;
  detail::DeviceBackend& device_;
  bool prefetch_;
  Stream& compute_;
  Batch batch_;
  std::uint64_t position_ = 0;
  std::vector<std::size_t> replaced_;
  std::unique_ptr<ReadAhead> read_ahead_;

  std::mutex copy_mutex_;
  Stream copy_;

  // A slot belongs to the workers that claimed its batch, and from `staged` until `released_` to the consumer.
  std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable work_done_;
  std::vector<Slot> slots_;
  /// The first sample that no worker has: its batch, and its place in that.
  std::uint64_t claimed_ = 0;
  /// One more than the last batch that was asked for: all that is read without prefetch.
  std::uint64_t wanted_ = 0;
  std::size_t claimed_samples_ = 0;
  std::uint64_t released_ = 0;
  int busy_workers_ = 0;
  bool seeking_ = false;
  bool stopping_ = false;
  LoaderStatistics statistics_;
  std::vector<std::thread> workers_;
};

}  // namespace ringside::pipeline
