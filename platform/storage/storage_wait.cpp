#include "platform/storage/storage_wait.hpp"

#include <mutex>
#include <utility>

namespace ringside::storage {
namespace {

/// One thread's wait, in a list of all threads that have had one.
struct ThreadWait {
  ThreadWait() {
    const std::lock_guard lock(list_mutex);
    next = std::exchange(first, this);
  }
  ThreadWait(const ThreadWait&) = delete;
  ThreadWait& operator=(const ThreadWait&) = delete;
  ~ThreadWait() {
    const std::lock_guard lock(list_mutex);
    ThreadWait** link = &first;
    while (*link != this) link = &(*link)->next;
    *link = next;
  }

  const StorageWait::Subject* replace(const StorageWait::Subject* other) {
    const std::lock_guard lock(mutex);
    stopwatch = {};
    return std::exchange(subject, other);
  }

  static inline std::mutex list_mutex;
  static inline ThreadWait* first = nullptr;

  ThreadWait* next = nullptr;
  std::mutex mutex;
  const StorageWait::Subject* subject = nullptr;
  base::Stopwatch stopwatch;
};

thread_local ThreadWait own_wait;

}  // namespace

StorageWait::StorageWait(Subject subject) : subject_(std::move(subject)), outer_(own_wait.replace(&subject_)) {}

StorageWait::~StorageWait() { own_wait.replace(outer_); }

std::optional<StorageWait::Longest> StorageWait::longest(base::Seconds least) {
  std::optional<Longest> found;
  const std::lock_guard list_lock(ThreadWait::list_mutex);
  for (ThreadWait* wait = ThreadWait::first; wait != nullptr; wait = wait->next) {
    const std::lock_guard lock(wait->mutex);
    const base::Seconds waited = wait->stopwatch.elapsed();
    if (wait->subject != nullptr && waited > (found ? found->waited : least)) found = {(*wait->subject)(), waited};
  }
  return found;
}

}  // namespace ringside::storage
