#include <fmt/core.h>

#include <cmath>

#include <ringside/detail/gradient_sync.hpp>

#include "platform/device/transfer.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/train/loader_check.hpp"
#include "runtime/train/reducer.hpp"
#include "runtime/train/step_queue.hpp"

namespace ringside::detail {

int cores_of(Context& context) { return std::max(1, Rank::of(context).site.cores()); }

const SampleSpec& spec_of(const Batch& batch) {
  if (batch.info == nullptr) throw InputError("only a batch that a loader made can become tensors");
  return batch.info->spec;
}

bool is_full(const Batch& batch) { return batch.info->is_full; }

void when_released(const Batch& batch, std::function<void()> call) {
  batch.info->on_release.push_back(std::move(call));
}

struct GradientSync::State {
  State(Rank& own, const std::vector<NamedTensor>& tensors, std::size_t bucket_bytes, DataType wire)
      : rank(own),
        parameters(tensors),
        layout(train::agreed_layout(rank, tensors, bucket_bytes, wire)),
        totals(rank.device.allocate((2 + tensors.size()) * sizeof(float))),
        recorder(rank, layout.buckets.size(), false),
        reducer(rank, layout, recorder, {.wire = wire, .reduction = Reduction::kMean}),
        queue(rank.device, rank.activity),
        loader(rank) {}

  [[nodiscard]] float* own_squares() const { return totals.data<float>(); }

  void retire_oldest() {
    queue.wait_for_oldest();
    recorder.collect(std::nullopt);
  }

  void begin_step(const Batch* batch) {
    while (queue.is_full()) retire_oldest();
    recorder.begin_step(queue.begin_step(), batch);
    info = batch != nullptr ? batch->info : nullptr;
    in_step = true;
  }

  /// Drops a step that has begun, and waits for all others.
  void pause() {
    while (!queue.is_empty()) retire_oldest();
    recorder.pause();
    in_step = false;
  }

  Rank& rank;
  std::vector<NamedTensor> parameters;
  collectives::Layout layout;
  /// The sum of this rank's squared gradients, that of all ranks', and then the flags.
  Buffer totals;
  report::StepRecorder recorder;
  train::Reducer reducer;
  train::StepQueue queue;
  train::LoaderCheck loader;
  /// Of the current step's batch. It is null if no loader of Ringside's feeds the step.
  const BatchInfo* info = nullptr;
  base::Clock::time_point taken_at = base::Clock::now();
  bool in_step = false;
  bool reducing = false;
  bool warned_of_unused = false;
};

GradientSync::GradientSync(Context& context, const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes,
                           DataType wire)
    : state_(std::make_unique<State>(Rank::of(context), parameters, bucket_bytes, wire)) {
  device::launch(context.device().compute(), kernels::Fill{state_->own_squares(), 0.0F, 2});
  context.device().compute().synchronize();
}

GradientSync::~GradientSync() = default;

void* GradientSync::gradient(std::size_t parameter) const {
  return state_->reducer.gradients() + state_->layout.parameters.at(parameter).first;
}

float* GradientSync::flags() const { return state_->own_squares() + 2; }

void GradientSync::take(const Batch& batch) {
  spec_of(batch);
  // The last batch had no backward pass, so it was an evaluation's.
  if (state_->in_step) {
    state_->pause();
    state_->recorder.add_pause(&report::StepTotals::Pauses::evaluating, base::Clock::now() - state_->taken_at);
  }
  state_->taken_at = base::Clock::now();
  state_->begin_step(&batch);
}

void GradientSync::begin(bool reduce) {
  State& state = *state_;
  if (!state.in_step) state.begin_step(nullptr);
  if (state.info != nullptr) {
    if (reduce && !state.loader.is_agreed(*state.info)) state.loader.agree(*state.info);
    state.loader.warn_of_damage(*state.info);
  }
  state.reducing = reduce;
  state.reducer.begin_backward(reduce);
}

void GradientSync::ready(std::size_t parameter) { state_->reducer.gradient_ready(parameter); }

void GradientSync::finish() {
  State& state = *state_;
  if (state.reducing) {
    float* squares = state.own_squares() + 1;
    state.recorder.end_backward();
    state.reducer.finish({squares, 1 + state.parameters.size()}, squares, state.own_squares());
    state.recorder.end_reduction();
  }
  state.recorder.end_step(state.queue.end_step(nullptr));
  state.in_step = false;
  // On the CPU, LibTorch's optimizer runs outside the compute stream, so the gradients must be there when this returns.
  if (!state.rank.device.is_cuda()) state.retire_oldest();
}

void GradientSync::note_unused(std::size_t parameter) {
  if (state_->warned_of_unused) return;
  state_->warned_of_unused = true;
  state_->rank.warnings.log_now(fmt::format("parameter {} got no gradient", state_->parameters[parameter].name));
}

bool GradientSync::finite() {
  Rank& rank = state_->rank;
  const std::vector<float> squares = device::download(rank.device, state_->own_squares(), 2);
  if (std::isfinite(squares[1])) return true;
  rank.warnings.share(
      {fmt::format("step {}: {}", state_->queue.queued(), train::blame_non_finite(rank.control, squares[0]))});
  return false;
}

Report GradientSync::report(const std::vector<NamedTensor>& weights) {
  state_->pause();
  return report::summarise(state_->rank, state_->recorder,
                           {.weights = weights, .bucket_bytes = state_->reducer.bucket_bytes()});
}

}  // namespace ringside::detail
