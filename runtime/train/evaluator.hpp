#pragma once

#include <ringside/report.hpp>

#include "runtime/train/model_runner.hpp"

namespace ringside::train {

/// Adds up a model's scores over the batches of a test set.
class Evaluator {
 public:
  Evaluator(detail::Rank& rank, ModelRunner& runner);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  /// Queues a batch, which the runner must be ready for.
  void add(const Batch& batch);
  /// Whether the ranks are to look for signals now. That is a few times a second, and after the same batch on all.
  /// Collective.
  [[nodiscard]] bool is_time_to_check_signals();
  /// Collective, and blocks.
  [[nodiscard]] Evaluation finish();

 private:
  /// Waits for the queued batches, and adds their sums to the totals.
  void collect();

  detail::Rank& rank_;
  ModelRunner& runner_;
  Buffer on_device_;
  /// Each batch's sums come back on their own, since float32 could not count a large set exactly.
  Buffer on_host_;
  std::size_t queued_ = 0;
  std::uint64_t samples_ = 0;
  double loss_ = 0;
  double correct_ = 0;
  double weight_ = 0;
  std::uint64_t batches_between_checks_ = 1;
  std::uint64_t batches_since_check_ = 0;
  base::Clock::time_point checked_at_ = base::Clock::now();
};

}  // namespace ringside::train
