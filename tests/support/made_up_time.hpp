#pragma once

#include <atomic>
#include <memory>

#include <ringside/device.hpp>

namespace ringside::test {

/// A clock that moves only when a test moves it, in seconds.
using MadeUpClock = std::atomic<double>;

/// An event that completed at a chosen time.
Event event_at(double seconds);

/// The CPU device, whose events have the time that `clock` shows when they are recorded. The clock must outlive it.
Device device_timed_by(const MadeUpClock& clock);

}  // namespace ringside::test
