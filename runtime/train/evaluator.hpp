#pragma once

#include <functional>

#include <ringside/report.hpp>

#include "runtime/train/model_runner.hpp"

namespace ringside::train {

/// The model's metrics for these sums. Throws if a name could not go into a log as it is.
Metrics checked_metrics(const Model& model, const Evaluation& summed);

/// Adds up a model's scores over the batches of a test set, once. All ranks score with rank 0's state.
class Evaluator {
 public:
  /// Either may be empty. All ranks call them after the same batches.
  struct Hooks {
    std::function<void(const detail::BatchInfo&)> at_first_batch{};
    /// A few times a second.
    std::function<void()> check_signals{};
  };

  Evaluator(detail::Rank& rank, ModelRunner& runner);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  /// Both are collective, and block. The first takes the loader's next batches.
  [[nodiscard]] Evaluation score(Loader& loader, std::uint64_t batches, const Hooks& hooks);
  [[nodiscard]] Evaluation score(const BatchSource& source, std::uint64_t max_batches);

 private:
  void add(const Batch& batch);
  /// Waits for the queued batches, and adds their sums to the totals.
  void collect();
  [[nodiscard]] bool is_time_to_check_signals();
  [[nodiscard]] Evaluation finish();

  detail::Rank& rank_;
  ModelRunner& runner_;
  /// As `ModelRunner::evaluate` orders them.
  std::vector<double> totals_;
  Buffer on_device_;
  /// Each batch's sums come back on their own, since float32 could not count a large set exactly.
  Buffer on_host_;
  std::size_t queued_ = 0;
  std::uint64_t samples_ = 0;
  std::uint64_t batches_between_checks_ = 1;
  std::uint64_t batches_since_check_ = 0;
  base::Clock::time_point checked_at_ = base::Clock::now();
};

/// Moves a loader that is inside an epoch to the start of the next.
void skip_to_epoch_start(Loader& loader);

}  // namespace ringside::train
