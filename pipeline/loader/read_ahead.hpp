#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// A thread that asks for samples before the workers need them, so that the disk works while they decode. It takes
/// a stretch of batches at a time, in the order of storage. It ends if the data set has no use for it.
class ReadAhead {
 public:
  ReadAhead(const Dataset& data, const Sampler& sampler);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead();

  /// The workers have started on this batch.
  void follow(std::uint64_t batch);

 private:
  void work();
  bool fetch(std::uint64_t stretch);

  const Dataset& data_;
  const Sampler& sampler_;
  std::uint64_t stretch_batches_;
  std::vector<std::uint64_t> indices_;

  std::mutex mutex_;
  std::condition_variable moved_;
  /// In stretches: the one that the workers are in, and the next to fetch.
  std::uint64_t current_ = 0;
  std::uint64_t next_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace ringside::pipeline
