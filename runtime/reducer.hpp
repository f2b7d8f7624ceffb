#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ringside/communicator.hpp>
#include <ringside/device.hpp>

#include "runtime/buckets.hpp"
#include "runtime/job.hpp"
#include "runtime/report/step_log.hpp"
#include "runtime/squares.hpp"

namespace ringside {

/// Owns the gradients, and reduces each bucket over the ranks on a stream of its own as soon as it is complete.
/// Buckets start in their fixed order, whatever order gradients finish in, so all ranks make the same calls.
class Reducer {
 public:
  /// Collective. The layout must outlive it. Only float32 buckets travel as `wire`.
  Reducer(detail::Job& job, const Layout& layout, DataType wire, Reduction reduction);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer();

  [[nodiscard]] float* gradients() const { return gradients_.data<float>(); }
  /// What each bucket weighs on the wire.
  [[nodiscard]] std::vector<std::size_t> bucket_bytes() const;

  /// Starts a backward pass. With no `marks`, its gradients are left as they are. `earlier` is added to them first.
  void begin(StepMarks* marks, const float* earlier = nullptr);
  /// The work that writes this gradient is on the compute stream.
  void gradient_ready(std::size_t parameter);
  /// Zeroes the gradients that were never signalled, and returns one of those parameters, or -1.
  std::ptrdiff_t end_backward();
  /// Writes the sum of this rank's squared gradients to `own_squares` and to `squares`, which is one of `totals`, and
  /// sums those over the ranks. The compute stream then waits for everything.
  void finish(std::span<float> totals, float* squares, float* own_squares);
  /// Makes NCCL connect for every bucket's size now, rather than in the first step. Blocks.
  void warm_up();

 private:
  void start_complete_buckets();
  void complete(Slice floats);
  void complete_all();
  void reduce(const Layout::Bucket& bucket);
  [[nodiscard]] Stream& side() { return alone_ ? compute_ : stream_; }

  Stream& compute_;
  Communicator& communicator_;
  const Layout& layout_;
  bool alone_;
  bool overlap_;
  DataType wire_;
  Reduction reduction_;
  Buffer gradients_;
  Buffer narrow_;
  Squares squares_;
  /// It has the highest priority, or a collective would queue behind backward's blocks while its peers wait.
  Stream stream_;
  StepMarks* marks_ = nullptr;
  const float* earlier_ = nullptr;
  std::vector<bool> ready_;
  std::vector<std::size_t> missing_;
  std::size_t started_ = 0;
};

}  // namespace ringside
