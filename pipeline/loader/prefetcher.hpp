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
#include "pipeline/loader/reading_plan.hpp"
#include "pipeline/loader/sample_reader.hpp"
#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// The engine of a `Loader`: workers that keep a ring of slots filled ahead of the consumer. A slot is room for one
/// batch in pinned memory and on the device, and batch n always uses slot n modulo the depth. Its life is a cycle:
///
///   1. Claimed. Workers take the earliest samples that nobody has, a few at a time, so a slow sample holds up only its
///      own batch.
///   2. Filled. Each worker reads its samples into the pinned half, once the slot's previous copy has left that.
///   3. Staged. The worker that finishes the batch queues its copy to the device half, behind the last step
///      that read from there.
///   4. Leased. `next` makes the compute stream wait for the copy, normalises the images, and hands the batch out.
///   5. Released. The following `next` marks the end of the batch's use on the compute stream, and offers the
///      slot again.
///
/// Only `statistics` may be called from another thread than the consumer's.
class Prefetcher {
 public:
  Prefetcher(Device& device, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  const Batch& next(const Delivery& delivery);
  void wait_until_idle();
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
    /// The samples of the batch that no worker has finished.
    std::size_t unread = 0;
    std::vector<Damage> skipped{};
    /// The error of the batch's earliest sample that failed, so that it does not depend on the workers' timing.
    std::exception_ptr error{};
    std::size_t failed_at = 0;
    Event copy_started{};
    Event copied{};
    /// Whether the statistics include that copy.
    bool copy_timed = true;
    /// On the compute stream, after all work on the batch that was leased here last.
    Event last_used{};
  };

  /// Samples [first, end) of a batch, which one worker reads.
  struct Claim {
    std::uint64_t batch;
    BatchSpan span;
    std::size_t first;
    std::size_t end;
  };

  void work();
  [[nodiscard]] bool has_work() const;
  Claim claim(std::size_t samples);
  ReadResult fill(const Claim& claim);
  void account(const Claim& claim, ReadResult& result);
  void stage(const Claim& claim, std::unique_lock<std::mutex>& lock);
  Slot& await_batch(const std::function<void()>& while_waiting);
  void place_fields(const Slot& slot, std::size_t samples, std::span<void* const> own_memory);
  void count_skipped(Slot& slot);
  void end_lease();
  void stop() noexcept;
  static double take_copy_seconds(Slot& slot);
  Slot& slot_of(std::uint64_t batch) { return slots_[batch % slots_.size()]; }

  std::shared_ptr<const Dataset> dataset_;
  Sampler sampler_;
  detail::BatchInfo info_;
  SampleReader reader_;
  Buffer pinned_;
  Buffer on_device_;
  std::optional<Normalizer> normalizer_;
  detail::DeviceBackend& device_;
  /// False only to measure what prefetching gains: a batch is then read when it is asked for.
  bool prefetch_;
  Stream& compute_;
  Batch batch_;
  detail::FieldAddresses delivered_;
  std::uint64_t position_ = 0;
  std::vector<std::size_t> replaced_;
  std::list<ReadAhead> read_ahead_;

  std::mutex copy_mutex_;
  Stream copy_;

  // `mutex_` guards what follows. A slot's memory and events belong to the workers that claimed its batch, and from
  // staging until release to the consumer.
  std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable work_done_;
  std::vector<Slot> slots_;
  /// The first sample that no worker has: its batch, and its place in that.
  std::uint64_t claimed_ = 0;
  std::size_t claimed_samples_ = 0;
  /// The batches before these have been asked for, and have been released.
  std::uint64_t wanted_ = 0;
  std::uint64_t released_ = 0;
  int busy_workers_ = 0;
  bool seeking_ = false;
  bool stopping_ = false;
  LoaderStatistics statistics_;
  std::vector<std::thread> workers_;
};

}  // namespace ringside::pipeline
