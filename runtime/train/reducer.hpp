#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringside/communicator.hpp>

#include "collectives/planner/buckets.hpp"
#include "runtime/report/step_recorder.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/train/squared_norm.hpp"

namespace ringside::train {

/// Checks that all ranks have these parameters and settings, and lays the parameters out. Collective.
collectives::Layout agreed_layout(detail::Rank& rank, const std::vector<NamedTensor>& parameters,
                                  std::size_t bucket_bytes, DataType wire);

/// Says whose gradient is not finite, from each rank's own sum of squares. Collective.
std::string blame_non_finite(collectives::ControlPlane& control, float own_squares);

struct ReducerOptions {
  /// What float32 gradients travel as.
  DataType wire = DataType::kFloat32;
  Reduction reduction = Reduction::kSum;
  /// Whether `accumulate` will be called.
  bool accumulates = false;
};

/// Owns the gradients, and reduces each bucket over the ranks on a stream of its own as soon as it is complete.
/// Buckets start in their fixed order, whatever order gradients finish in, so all ranks make the same calls.
class Reducer {
 public:
  /// Connects the ring, and blocks. Collective. All the references must outlive it.
  Reducer(detail::Rank& rank, const collectives::Layout& layout, report::StepRecorder& recorder,
          const ReducerOptions& options);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer();

  [[nodiscard]] float* gradients() const { return gradients_.data<float>(); }
  [[nodiscard]] const collectives::Layout& layout() const { return layout_; }
  [[nodiscard]] DataType wire() const { return wire_; }
  /// What each bucket weighs on the wire.
  [[nodiscard]] std::vector<std::size_t> bucket_bytes() const;

  /// Starts a backward pass. Unless it `reduces`, its gradients stay this rank's own.
  void begin_backward(bool reduces);
  /// Says that all the work that writes this gradient is on the compute stream. If that completes the next bucket, its
  /// all-reduce starts.
  void gradient_ready(std::size_t parameter);
  /// Zeroes the gradients that were never signalled, and returns the first of those parameters.
  std::optional<std::size_t> end_backward();
  /// Keeps the gradients of a pass that did not reduce, to be added to those of the next pass that does.
  void accumulate();

  /// Reduces the buckets that are left, and then sums `totals` over the ranks. The compute stream waits for it all.
  /// The sum of this rank's squared gradients goes to `own_squares` and to `squares`, which is one of the totals.
  void finish(std::span<float> totals, float* squares, float* own_squares);

 private:
  void warm_up();
  void start_complete_buckets();
  void complete(collectives::Slice floats);
  void complete_all();
  void reduce(const collectives::Layout::Bucket& bucket);
  /// A lone rank has nothing to overlap, so it works on the compute stream.
  [[nodiscard]] Stream& side_stream() { return alone_ ? compute_ : stream_; }

  Stream& compute_;
  Communicator& communicator_;
  const collectives::Layout& layout_;
  report::StepRecorder& recorder_;
  bool alone_;
  bool overlap_;
  DataType wire_;
  Reduction reduction_;
  Buffer gradients_;
  /// The gradients as they travel, if that is in 16 bits.
  Buffer narrow_;
  Buffer accumulated_;
  SquaredNorm squares_;
  /// It has the highest priority, or a collective would queue behind backward's blocks while its peers wait.
  Stream stream_;
  bool reduces_ = false;
  bool has_accumulated_ = false;
  std::vector<bool> ready_;
  /// For each bucket, how many of its gradients are not ready.
  std::vector<std::size_t> missing_;
  std::size_t started_ = 0;
};

}  // namespace ringside::train
