#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "platform/base/clock.hpp"
#include "platform/device/phase.hpp"

namespace ringside::session {

inline constexpr device::Phase kStartUp{"start-up"};
inline constexpr device::Phase kProgram{"the program's own code"};
inline constexpr device::Phase kWaitingForDevice{"waiting for the device"};
inline constexpr device::Phase kShuttingDown{"shutting down"};

/// What a rank's own thread is doing. That thread writes it, and the watchdog's thread reads it.
class Activity final : public device::PhaseObserver {
 public:
  const device::Phase& enter(const device::Phase& next) override;
  void leave(const device::Phase& outer, bool by_exception) override;

  [[nodiscard]] const device::Phase& phase() const { return *phase_; }
  [[nodiscard]] bool is_in(const device::Phase& other) const { return phase_ == &other; }
  [[nodiscard]] base::Clock::time_point since() const { return since_; }
  /// The innermost phase that the latest exception has left.
  [[nodiscard]] const device::Phase& failed_in() const { return *failed_in_; }

  /// Whether a message about this rank still needs "step N: " in front of it.
  [[nodiscard]] bool lacks_step(std::string_view message) const { return step != 0 && !message.starts_with("step "); }
  /// Call it in a handler. A device's errors surface late, so they are given the step that was being waited for.
  [[noreturn]] void rethrow_with_step() const;

  /// The step that is being queued or waited for, from 1. It is 0 before training.
  std::atomic<std::uint64_t> step = 0;
  std::atomic<bool> on_gpu = false;
  /// Set while a trainer will save a checkpoint before it lets SIGTERM end the process.
  std::atomic<bool> defers_signals = false;

 private:
  std::atomic<const device::Phase*> phase_ = &kStartUp;
  std::atomic<base::Clock::time_point> since_ = base::Clock::now();
  std::atomic<const device::Phase*> failed_in_ = &kProgram;
};

}  // namespace ringside::session
