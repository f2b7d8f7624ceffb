#pragma once

#include <ringside/report.hpp>

#include "runtime/passes.hpp"

namespace ringside {

/// Adds up a model's scores over the batches of a test set.
class Evaluator {
 public:
  Evaluator(detail::Job& job, Passes& passes);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  /// Queues a batch, which the passes must be ready for.
  void add(const Batch& batch);
  /// Whether the ranks are to compare their news now. That is a few times a second, and after the same batch on all.
  /// Collective.
  [[nodiscard]] bool is_time_to_meet();
  /// Collective, and blocks.
  [[nodiscard]] Evaluation finish();

 private:
  /// Waits for the queued batches, and adds their sums to the totals.
  void collect();

  detail::Job& job_;
  Passes& passes_;
  Buffer on_device_;
  /// Each batch's sums come back on their own, since float32 could not count a large set exactly.
  Buffer on_host_;
  std::size_t queued_ = 0;
  std::uint64_t samples_ = 0;
  double loss_ = 0;
  double right_ = 0;
  double weight_ = 0;
  std::uint64_t batches_between_meetings_ = 1;
  std::uint64_t batches_since_meeting_ = 0;
  Clock::time_point met_ = Clock::now();
};

}  // namespace ringside
