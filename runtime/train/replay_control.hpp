#pragma once

#include <cstdint>

#include <ringside/detail/replay.hpp>

#include "runtime/session/rank.hpp"
#include "runtime/train/model_runner.hpp"

namespace ringside::train {

/// Decides when a model's passes are captured, replayed and released. It goes only by what all ranks know alike, so
/// they take and leave the replayed path in the same step. Only full batches are replayed.
class ReplayControl {
 public:
  /// Plain steps before a capture, in which LibTorch and cuDNN make their handles and choose their algorithms.
  static constexpr int kPlainSteps = 3;

  struct Step {
    bool replayed = false;
    /// It leads up to a capture, or makes one.
    bool warm_up = false;
  };

  /// `replay` is null for a model that has none. All three must outlive this.
  ReplayControl(detail::Rank& rank, const ModelRunner& runner, detail::Replay* replay)
      : rank_(rank), runner_(runner), replay_(replay) {}

  /// Says how the step on `batch` will run. Collective.
  [[nodiscard]] Step before_step(const Batch& batch, std::uint64_t step);
  /// Comes before any pass that is not replayed, such as an evaluation's.
  void make_room();

 private:
  void release();
  [[nodiscard]] bool capture(const Batch& batch, std::uint64_t seed);

  detail::Rank& rank_;
  const ModelRunner& runner_;
  detail::Replay* replay_;
  /// The form of the full batches so far.
  SampleSpec spec_;
  std::size_t global_size_ = 0;
  int plain_steps_ = 0;
  bool captured_ = false;
  /// Some rank's device could not hold a plain pass beside its capture.
  bool crowded_ = false;
};

}  // namespace ringside::train
