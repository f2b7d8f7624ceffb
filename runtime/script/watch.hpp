#pragma once

#include <condition_variable>
#include <filesystem>
#include <map>
#include <thread>

#include "platform/base/log.hpp"
#include "runtime/script/observer.hpp"

namespace ringside::script {

struct WatchOptions {
  /// The job hangs once no rank has made progress for so long. The default comes before PyTorch's own limit for NCCL,
  /// which ends a job without naming the cause.
  base::Seconds hang_timeout = std::chrono::minutes(9);
  std::filesystem::path report_file{};
  std::filesystem::path trace_file{};
  /// Which no output may replace.
  std::filesystem::path script{};
};

/// Watches a job whose training loop is a script's own, from a thread on each rank. Rank 0 hears of every rank's
/// progress. When the scripts have ended, or when the job hangs, it gathers their figures and makes the report.
///
/// Unlike a session's `Watchdog` it traps no signal, and leaves a rank's death to the launcher.
class Watch {
 public:
  /// Binds this process, and meets the other ranks. If they cannot meet, it warns, and looks for no hang. Collective.
  Watch(WatchOptions options, Interpreter interpreter, base::Log log);

  [[nodiscard]] Observer& observer() { return observer_; }
  /// The script has trained with a `Trainer`, whose report is the one to write.
  void adopt(const Report& report);
  /// The script has ended. Unless it has `failed`, rank 0 waits for the others. It calls `while_waiting` meanwhile.
  void finish(bool failed, const std::function<void()>& while_waiting);

 private:
  enum class Script { kRunning, kDone, kFailed };

  void meet();
  void watch(const std::stop_token& stop);
  /// Both return false once there is nothing left to watch.
  bool lead();
  bool follow();
  void read_posts();
  void share_progress();
  /// Keeps this rank's position and figures, and sends them to rank 0.
  void answer();
  void ask_everyone();
  [[nodiscard]] std::vector<int> unanswered() const;
  void end_hung_job(const std::vector<int>& silent);
  void write_report(const std::string& failure);

  WatchOptions options_;
  base::Log log_;
  session::BoundRank rank_;
  Observer observer_;
  std::unique_ptr<collectives::ControlPlane> control_;
  std::map<int, int> processes_;
  double clock_offset_ = 0;
  /// How often progress is looked for and passed on.
  base::Seconds period_;
  std::atomic<Script> script_ = Script::kRunning;

  // Only the watch's thread uses these.
  base::Stopwatch idle_;
  base::Stopwatch since_look_;
  bool has_news_ = false;
  std::vector<Figures> figures_;
  std::map<int, Position> positions_;
  /// Since this rank has said that its script has ended.
  std::optional<base::Stopwatch> since_end_;
  bool is_dismissed_ = false;
  std::string failure_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Report> adopted_;
  bool is_over_ = false;
  std::jthread thread_;
};

}  // namespace ringside::script
