#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include <ringside/report.hpp>

#include "platform/base/clock.hpp"
#include "platform/base/output_file.hpp"

namespace ringside::report {

/// Appends numbers to `metrics.jsonl`, and to a new TensorBoard event file beside it.
class MetricsLog {
 public:
  struct Metric {
    std::string_view name;
    /// One that is not finite is null in JSON, and is left out for TensorBoard.
    double value;
  };

  /// How the names of its files start.
  static std::vector<std::string> entries() { return {"metrics.jsonl", "events.out.tfevents."}; }

  /// Throws if another live job is writing there.
  explicit MetricsLog(const std::filesystem::path& folder);
  MetricsLog(const MetricsLog&) = delete;
  MetricsLog& operator=(const MetricsLog&) = delete;
  ~MetricsLog() { flush(); }

  /// Has TensorBoard drop what earlier runs logged from this step on. Only the first call counts.
  void start_at(std::uint64_t step);
  /// Files are flushed every second.
  void write(std::uint64_t step, std::initializer_list<Metric> metrics) {
    append(step, {metrics.begin(), metrics.end()});
  }
  /// It is flushed at once. The names of its metrics must need no escaping.
  void write(const Evaluation& evaluation);
  void flush();
  /// Why the logs are incomplete, if they are. That does not stop training.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  void append(std::uint64_t step, std::span<const Metric> metrics);
  void start_event(std::uint64_t step);
  void end_event();

  std::string folder_;
  base::LogFile lines_;
  base::LogFile events_;
  bool started_ = false;
  /// Whole records that have yet to be appended.
  std::string unwritten_lines_;
  std::string unwritten_events_;
  /// Reused, so that a step allocates nothing.
  std::string text_;
  std::string summary_;
  base::Clock::time_point flushed_ = base::Clock::now();
  std::string failure_;
};

}  // namespace ringside::report
