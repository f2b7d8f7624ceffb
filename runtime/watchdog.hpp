#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collectives/group.hpp"
#include "platform/device/activity.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/signal_trap.hpp"

namespace ringside {

/// What a rank says of itself when something has gone wrong.
struct RankStatus {
  /// "step 12, forward".
  std::string where{};
  /// For another rank.
  bool waiting = false;
  /// An error of its own, with its exit status.
  std::string failure{};
  int status = 1;
};

/// Names the cause, from the ranks that answered. `complaint` is what the first to give up had to say.
Failure diagnose(const Group& group, const std::map<int, RankStatus>& answers, const std::string& complaint);

/// Ends the process when the job cannot go on, with no help from a launcher. It is silent until a wait passes its
/// deadline or a rank fails. Rank 0 then asks every rank where it is, over MPI, and tells them all the verdict. If rank
/// 0 says nothing, the others blame it.
class Watchdog {
 public:
  Watchdog(std::shared_ptr<Activity> activity, Seconds timeout, int rank);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Takes the group's alarms. Collective. The group must outlive this, or its `withdraw`.
  void join(Group& group);
  /// This rank has failed. Blocks for ever if the job is already being ended.
  void note_failure(const Failure& failure);
  /// The ranks are leaving together, so only the deadline for shutting down is left.
  void withdraw();

 private:
  struct Alarm {
    Stopwatch age{};
    std::string complaint{};
  };

  void raise(const std::string& complaint);
  void watch();
  Seconds time_in_phase();
  void check_self();
  void check_signal();
  void read_post();
  void pursue(const Alarm& alarm);
  [[nodiscard]] RankStatus status();
  [[nodiscard]] std::string where(Phase phase) const;
  [[nodiscard]] std::string name() const;
  [[noreturn]] void conclude(const Failure& verdict);

  std::shared_ptr<Activity> activity_;
  Seconds timeout_;
  int rank_;
  std::optional<SignalTrap> trap_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Group* group_ = nullptr;
  /// The previous rank on this host, and its process.
  std::pair<int, int> neighbour_{-1, 0};
  /// When the rank entered the phase that `in_phase_` is timing.
  Clock::time_point phase_entered_{};
  Stopwatch in_phase_;
  std::optional<Failure> failure_;
  std::optional<Alarm> alarm_;
  bool gave_up_ = false;
  bool reported_ = false;
  int polls_since_signal_ = 0;
  std::map<int, RankStatus> answers_;
  bool dismissed_ = false;
  std::thread thread_;
};

}  // namespace ringside
