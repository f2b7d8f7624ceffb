#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

namespace ringside::collectives {

/// Lets threads sleep until another process has news for them. It lives in shared memory.
class Doorbell {
 public:
  /// Take this before looking for work.
  [[nodiscard]] std::uint32_t ticket() const { return rings_; }

  /// Returns when the bell has rung since `ticket`, or after a while in any case.
  void sleep(std::uint32_t ticket) {
    const timespec longest{.tv_sec = 0, .tv_nsec = 100'000'000};
    ++sleepers_;
    syscall(SYS_futex, &rings_, FUTEX_WAIT, ticket, &longest, nullptr, 0);
    --sleepers_;
  }

  void ring() {
    ++rings_;
    if (sleepers_ != 0) syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

 private:
  std::atomic<std::uint32_t> rings_ = 0;
  std::atomic<std::uint32_t> sleepers_ = 0;
};

}  // namespace ringside::collectives
