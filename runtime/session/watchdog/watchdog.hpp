#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collectives/control/control_plane.hpp"
#include "platform/base/log.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/session/watchdog/activity.hpp"
#include "runtime/session/watchdog/signal_trap.hpp"

namespace ringside::session {

/// What a rank says of itself when something has gone wrong.
struct RankStatus {
  /// "step 12, forward".
  std::string where{};
  /// For another rank.
  bool waiting = false;
  /// An error of its own, with its exit status.
  std::string failure{};
  int status = 1;
  /// Of a rank that is not waiting, if its program can show one.
  std::string stack{};
};

/// Gives the stack of the program's own thread as lines of text, whatever that thread is doing.
using StackReader = std::function<std::string()>;

/// Names the cause, from the ranks that answered. `complaint` is what the first to give up had to say.
launcher::Failure diagnose(const collectives::ControlPlane& control, const std::map<int, RankStatus>& answers,
                           const std::string& complaint);

/// Ends the job when it cannot go on, with no help from a launcher. It is silent until a wait passes its deadline or a
/// rank fails. Rank 0 then asks every rank where it is, through the control plane's posts, logs the verdict, and has
/// them all call their exit hooks. If rank 0 says nothing, the others blame it.
class Watchdog final : private collectives::ControlPlane::Supervisor {
 public:
  /// The log must outlive it.
  Watchdog(std::shared_ptr<Activity> activity, const base::Log& log, base::Seconds timeout, int rank,
           StackReader read_stack = {});
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Starts to supervise the control plane, which must outlive this or its `withdraw`. Collective.
  void join(collectives::ControlPlane& control);
  /// Notes that this rank has failed. If the job is already being ended, it blocks until the exit hook has returned.
  void note_failure(const launcher::Failure& failure);
  /// The ranks are leaving together, so only the deadline for shutting down is left.
  void withdraw();
  /// Why the exit hook was called, if it has been and has returned.
  [[nodiscard]] std::optional<launcher::Failure> verdict();

 private:
  struct Alarm {
    base::Stopwatch age{};
    std::string complaint{};
  };

  bool raise_alarm(const std::string& message) override;
  void end_job(const std::string& message) override;
  [[nodiscard]] std::uint64_t step() const override { return activity_->step; }

  void raise(const std::string& complaint);
  void watch();
  base::Seconds time_in_phase();
  void check_life_cycle();
  void check_input();
  void check_neighbour();
  void check_signal();
  void read_post();
  void pursue(const Alarm& alarm);
  [[nodiscard]] RankStatus status();
  [[nodiscard]] std::string where(const device::Phase& phase) const;
  [[nodiscard]] std::string name() const;
  void conclude(const launcher::Failure& verdict);
  void leave(const launcher::Failure& verdict);

  std::shared_ptr<Activity> activity_;
  const base::Log& log_;
  base::Seconds timeout_;
  int rank_;
  StackReader read_stack_;
  std::optional<SignalTrap> trap_;

  std::mutex mutex_;
  std::condition_variable changed_;
  collectives::ControlPlane* control_ = nullptr;
  /// The previous rank on this host, and its process.
  std::pair<int, int> neighbour_{-1, 0};
  /// When the rank entered the phase that `in_phase_` is timing.
  base::Clock::time_point phase_entered_{};
  base::Stopwatch in_phase_;
  std::optional<launcher::Failure> failure_;
  std::optional<Alarm> alarm_;
  std::optional<launcher::Failure> verdict_;
  bool gave_up_ = false;
  bool reported_ = false;
  int polls_since_signal_ = 0;
  std::map<int, RankStatus> answers_;
  bool dismissed_ = false;
  std::thread thread_;
};

}  // namespace ringside::session
