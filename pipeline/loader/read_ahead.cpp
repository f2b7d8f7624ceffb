#include "pipeline/loader/read_ahead.hpp"

#include <pthread.h>

#include <algorithm>

namespace ringside::pipeline {

ReadAhead::ReadAhead(std::uint64_t stretch_batches, std::uint64_t lead, Prepare prepare)
    : stretch_batches_(stretch_batches), lead_(lead), prepare_(std::move(prepare)), thread_([this] { work(); }) {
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
    moved_.wait(lock, [this] { return stopping_ || next_ <= current_ + lead_; });
    const std::uint64_t first = next_++ * stretch_batches_;
    lock.unlock();
    try {
      wanted = !stopping_ && prepare_(first, first + stretch_batches_, stopping_);
    } catch (...) {  // NOLINT(*-empty-catch): see `Prepare`
    }
    lock.lock();
  }
}

}  // namespace ringside::pipeline
