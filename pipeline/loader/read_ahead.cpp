#include "pipeline/loader/read_ahead.hpp"

#include <pthread.h>

#include <algorithm>

namespace ringside::pipeline {
namespace {

std::uint64_t batches_in_a_stretch(const Sampler& sampler) {
  constexpr std::uint64_t kLeastSamples = 128;
  constexpr std::uint64_t kMaxSamples = 1U << 16U;
  const std::uint64_t window = sampler.window() / sampler.batch(0).global_size;
  const std::uint64_t batches =
      std::clamp(window, kLeastSamples / sampler.largest_batch(), kMaxSamples / sampler.largest_batch());
  return std::clamp<std::uint64_t>(batches, 1, sampler.batches_per_epoch());
}

}  // namespace

ReadAhead::ReadAhead(const Dataset& data, const Sampler& sampler)
    : data_(data), sampler_(sampler), stretch_batches_(batches_in_a_stretch(sampler)) {
  indices_.reserve(stretch_batches_ * sampler.largest_batch());
  thread_ = std::thread([this] { work(); });
  pthread_setname_np(thread_.native_handle(), "read-ahead");
}

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  moved_.notify_one();
  thread_.join();
}

void ReadAhead::follow(std::uint64_t batch) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t stretch = batch / stretch_batches_;
  if (stretch == current_) return;
  next_ = stretch < current_ ? stretch : std::max(next_, stretch);
  current_ = stretch;
  moved_.notify_one();
}

void ReadAhead::work() {
  std::unique_lock lock(mutex_);
  for (bool wanted = true; wanted;) {
    // Fetching further than one stretch ahead could push samples out of the page cache before they are read.
    moved_.wait(lock, [this] { return stopping_ || next_ <= current_ + 1; });
    const std::uint64_t stretch = next_++;
    lock.unlock();
    wanted = !stopping_ && fetch(stretch);
    lock.lock();
  }
}

bool ReadAhead::fetch(std::uint64_t stretch) {
  indices_.clear();
  for (std::uint64_t batch = 0; batch < stretch_batches_; ++batch) {
    const BatchSpan span = sampler_.batch(stretch * stretch_batches_ + batch);
    for (std::size_t i = 0; i < span.size; ++i) indices_.push_back(sampler_.sample(span.epoch, span.first + i));
  }
  std::ranges::sort(indices_);
  return std::ranges::all_of(indices_, [this](std::uint64_t index) {
    try {
      return !stopping_ && data_.read_ahead(index);
    } catch (...) {
      return true;  // The worker that reads the sample meets the same fault, and reports it.
    }
  });
}

}  // namespace ringside::pipeline
