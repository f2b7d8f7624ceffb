#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace ringside::base {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The same clock as Python's `time.monotonic`.
inline double now_seconds() { return Seconds(Clock::now().time_since_epoch()).count(); }

/// Measures a wait against its deadline, and leaves out the time for which the process was stopped, as by Ctrl-Z or a
/// scheduler. It knows a stop by the gap between two readings, so it must be read at least every 100 ms, by one thread.
class Stopwatch {
 public:
  [[nodiscard]] Seconds elapsed() const {
    const Clock::time_point now = Clock::now();
    elapsed_ += std::min<Seconds>(now - read_at_, kLongestGap);
    read_at_ = now;
    return elapsed_;
  }

 private:
  static constexpr Seconds kLongestGap = std::chrono::milliseconds(200);

  mutable Clock::time_point read_at_ = Clock::now();
  mutable Seconds elapsed_{};
};

/// Paces a polling loop: it spins briefly, giving way to any thread with real work, and then sleeps.
class Backoff {
 public:
  [[nodiscard]] Seconds waited() const { return stopwatch_.elapsed(); }
  [[nodiscard]] bool spinning() const { return waited() < kSpin; }

  void pause() const {
    if (spinning()) {
      std::this_thread::yield();
    } else {
      // Oversleeping then costs at most a small share of the wait.
      std::this_thread::sleep_for(std::min(waited() / 16, kLongestSleep));
    }
  }

 private:
  static constexpr Seconds kSpin = std::chrono::microseconds(200);
  static constexpr Seconds kLongestSleep = std::chrono::milliseconds(2);

  Stopwatch stopwatch_;
};

}  // namespace ringside::base
