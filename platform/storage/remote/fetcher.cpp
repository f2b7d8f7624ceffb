#include "platform/storage/remote/fetcher.hpp"

#include <pthread.h>

#include <memory>
#include <thread>
#include <utility>

namespace ringside::storage {

Fetcher& Fetcher::shared() {
  // Never freed, since nothing waits for its threads.
  static Fetcher* fetcher = [] {
    pthread_atfork(nullptr, nullptr, [] { fetcher = new Fetcher; });  // The threads stay with the parent.
    return new Fetcher;
  }();
  return *fetcher;
}

void Fetcher::add(const std::string& key, std::size_t bytes, Fetch fetch) {
  const std::lock_guard lock(mutex_);
  if (!keys_.insert(key).second) return;
  queue_.push_back({key, bytes, std::move(fetch)});
  offer();
}

bool Fetcher::has(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return keys_.contains(key);
}

bool Fetcher::can_start() const {
  constexpr std::size_t kMaxBytes = std::size_t{64} << 20U;
  return !queue_.empty() && bytes_under_way_ < kMaxBytes;
}

/// Wakes or starts one thread, which does the same for the job after its own.
void Fetcher::offer() {
  constexpr int kMaxThreads = 128;
  if (!can_start()) return;
  if (idle_threads_ != 0) return offered_.notify_one();
  if (threads_ == kMaxThreads) return;
  std::thread([this] { work(); }).detach();
  ++threads_;
  ++idle_threads_;
}

void Fetcher::work() {
  constexpr std::chrono::seconds kLongestIdle{10};
  constexpr std::size_t kLargeBytes = std::size_t{8} << 20U;
  pthread_setname_np(pthread_self(), "fetch");
  std::unique_lock lock(mutex_);
  while (offered_.wait_for(lock, kLongestIdle, [this] { return can_start(); })) {
    Job job = std::move(queue_.front());
    queue_.pop_front();
    bytes_under_way_ += job.bytes;
    --idle_threads_;
    const bool is_large = job.bytes >= kLargeBytes / 8;
    Buffer buffer;
    if (is_large && !spare_.empty()) {
      buffer = std::move(spare_.back());
      spare_.pop_back();
    }
    try {
      offer();
      lock.unlock();
      const std::size_t bytes = is_large ? std::max(job.bytes, kLargeBytes) : job.bytes;
      if (buffer.bytes() < bytes) buffer = {std::make_shared_for_overwrite<char[]>(bytes), bytes};
      std::exchange(job.fetch, {})({buffer.data<char>(), job.bytes});
    } catch (...) {  // NOLINT(*-empty-catch): see `Fetch`
    }
    if (!lock) lock.lock();
    if (is_large) spare_.push_back(std::move(buffer));
    keys_.erase(job.key);
    bytes_under_way_ -= job.bytes;
    ++idle_threads_;
  }
  if (--threads_ == 0) spare_.clear();
  --idle_threads_;
}

}  // namespace ringside::storage
