#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "runtime/report/step_totals.hpp"

namespace ringside::script {

/// A moment in a training loop that Ringside does not run, as the framework's hooks show it.
enum class Mark {
  /// Around a call to a loader, which may give a batch, or may find that its epoch is over.
  kFetchBegin,
  kFetchEnd,
  kEpochEnd,
  /// The model's first call since the last backward pass. It is needed only while `Recorder::needs_forward`.
  kForward,
  /// Between the last two, a backward pass only waits for the other ranks' gradients.
  kBackwardBegin,
  kGradientsDone,
  kBackwardEnd,
  /// Around any other collective.
  kWaitBegin,
  kWaitEnd,
  /// An optimizer that takes a closure has the passes between these.
  kOptimizerBegin,
  kOptimizerEnd
};

struct Moment {
  Mark mark = Mark::kFetchBegin;
  /// In seconds, on the host's steady clock. On a GPU it is when the device got there.
  double time = 0;
  /// What tells one pass over a loader, or one optimizer, from the others.
  std::uint64_t source = 0;
  /// Of a batch that was fetched or given to the model; otherwise 0.
  std::size_t samples = 0;
};

/// What a rank's hooks have shown of its loop. It decides which figures can be known.
struct Sightings {
  /// A loader's batch has fed a backward pass, and a call of the model has.
  bool loader = false;
  bool forward = false;
  bool backward = false;
  bool optimizer = false;
  /// Collectives outside backward passes, and inside them.
  bool collectives = false;
  bool collectives_in_backward = false;
  /// DistributedDataParallel, whose only wait in a backward pass is at its end; and a model that is split over ranks.
  bool ddp = false;
  bool sharded = false;
};

/// Finds the steps in a script's moments, and adds up where their time went. The moment that ends a stretch of time
/// says what it was: whatever leads up to a backward pass is compute, for example.
///
/// A batch counts once a backward pass has used it, since frameworks fetch ahead. A pass over a loader that feeds no
/// backward pass is an evaluation.
class Recorder {
 public:
  /// Libraries start up in the first step, and DDP rebuilds its buckets in the second.
  static constexpr std::uint64_t kWarmUpSteps = 2;

  /// It keeps the latest `spans` of the timeline.
  explicit Recorder(std::size_t spans) : max_spans_(spans) {}

  void record(const Moment& moment);

  /// Whether only the model's input can say how many samples a step has.
  [[nodiscard]] bool needs_forward() const { return !seen.loader; }
  /// Its samples are this rank's alone.
  [[nodiscard]] const report::StepTotals& totals() const { return totals_; }
  [[nodiscard]] const std::deque<TimelineSpan>& spans() const { return spans_; }
  /// The most common numbers of samples and of backward passes in a step.
  [[nodiscard]] std::size_t usual_samples() const;
  [[nodiscard]] std::size_t usual_passes() const;

  Sightings seen;

 private:
  using Part = double TimeShares::*;

  /// One pass over a loader.
  struct Feed {
    std::uint64_t source = 0;
    /// Of the batches that no backward pass has used.
    std::deque<std::size_t> sizes{};
    /// The time since its first fetch, while it may yet turn out to be an evaluation.
    TimeShares parts{};
    bool is_over = false;
  };

  struct Step {
    TimeShares parts{};
    double evaluating = 0;
    std::size_t samples = 0;
    /// Since any optimizer's last step.
    std::size_t passes = 0;
    bool has_batch = false;
  };

  void book(Part part, double until);
  void note_fetch(const Moment& moment);
  void settle(const Feed& feed, bool is_evaluation);
  void settle_oldest_candidate();
  void take_batch();
  void end_optimizer(std::uint64_t optimizer);

  std::size_t max_spans_;
  report::StepTotals totals_;
  std::deque<TimelineSpan> spans_;
  std::map<std::size_t, std::uint64_t> steps_by_samples_;
  std::map<std::size_t, std::uint64_t> steps_by_passes_;

  Step step_;
  /// The pass that has fed the latest backward pass, and those that have been read from since then.
  Feed feeding_;
  std::deque<Feed> candidates_;
  /// Whether time now goes to the last of those, and not to the step.
  bool in_candidate_ = false;
  /// The stretches that a collective has ended, whose part the next other moment will tell.
  std::vector<std::pair<double, double>> undecided_;
  std::optional<double> booked_until_;
  std::size_t forward_samples_ = 0;
  bool in_backward_ = false;
  bool gradients_done_ = false;
  bool in_optimizer_ = false;
  /// The one that has ended the last step.
  std::optional<std::uint64_t> optimizer_;
};

}  // namespace ringside::script
