#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include <ringside/report.hpp>

#include "platform/topology/machine/cpu_set.hpp"

namespace ringside::report {

/// The kernel's counters for this process and its CPUs. Times are in seconds.
struct CpuCounters {
  struct Thread {
    bool loads = false;
    double running = 0;
    /// Runnable, but not running.
    double waiting = 0;
  };

  /// A control group that has a quota.
  struct Quota {
    double period = 0;
    /// The processor time that it may use in each period.
    double allowed = 0;
    double throttled_periods = 0;
    /// Summed over the CPUs that were held back.
    double throttled = 0;
  };

  /// It takes about 20 us for each thread.
  static CpuCounters read(const topology::CpuSet& cpus);

  double wall = 0;
  /// By their ids. A checkpoint's writer is left out, since no step waits for its turn.
  std::map<int, Thread> threads{};
  /// Of all threads, even those that have ended.
  double running = 0;
  /// Of the CPUs, with any process.
  double busy = 0;
  double stolen = 0;
  std::map<std::string, Quota> quotas{};
  std::uint64_t major_faults = 0;
  std::uint64_t minor_faults = 0;
};

/// Adds up how a rank used its CPUs, and what kept it from them, over the stretches in which it trained.
class CpuMeter {
 public:
  void add(const CpuCounters& before, const CpuCounters& after);
  /// Sets `cpu_wait_fraction` and the CPUs' part of `usage`.
  void describe(RankReport& rank) const;

 private:
  CpuCounters sum_;
  double throttled_ = 0;
};

}  // namespace ringside::report
