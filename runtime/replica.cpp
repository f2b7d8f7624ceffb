#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include <ringside/detail/replica.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "runtime/agreement.hpp"
#include "runtime/reducer.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/weights.hpp"

namespace ringside::detail {

int cores_of(Context& context) {
  return std::max(1, context.job().machine().count_cores(context.job().placement().cpus));
}

const SampleSpec& spec_of(const Batch& batch) {
  if (batch.delivery == nullptr) throw InputError("only a batch that a loader made can become tensors");
  return batch.delivery->spec;
}

void when_released(const Batch& batch, std::function<void()> call) {
  batch.delivery->on_release.push_back(std::move(call));
}

struct Replica::State {
  State(Job& own_job, const std::vector<NamedTensor>& tensors, std::size_t bucket_bytes, DataType wire)
      : job(own_job),
        parameters(tensors),
        layout(job.agreed_layout(tensors, bucket_bytes, wire)),
        totals(job.device().allocate((2 + tensors.size()) * sizeof(float))),
        reducer(job, layout, wire, Reduction::kMean),
        log(job, layout.buckets.size(), false, {}) {}

  // The totals are this rank's squares, everyone's, and then the flags.
  [[nodiscard]] float* own_squares() const { return totals.data<float>(); }

  Job& job;
  std::vector<NamedTensor> parameters;
  Layout layout;
  Buffer totals;
  Reducer reducer;
  StepLog log;
  StepMarks* marks = nullptr;
  bool reducing = false;
  bool warned = false;
  std::uint64_t loader = 0;
};

Replica::Replica(Context& context, const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire)
    : state_(std::make_unique<State>(context.job(), parameters, bucket_bytes, wire)) {
  launch(context.device().compute(), kernels::Fill{state_->own_squares(), 0.0F, 2});
  context.device().compute().synchronize();
  state_->reducer.warm_up();
}

Replica::~Replica() = default;

void* Replica::gradient(std::size_t parameter) const {
  return state_->reducer.gradients() + state_->layout.parameters.at(parameter).first;
}

float* Replica::flags() const { return state_->own_squares() + 2; }

void Replica::take(const Batch& batch) {
  State& state = *state_;
  spec_of(batch);
  // The last batch had no backward pass, so it was an evaluation's.
  if (state.marks != nullptr) state.log.pause();
  state.job.naming_the_step([&] { state.log.make_room(); });
  state.marks = &state.log.open(&batch);
}

void Replica::begin(bool reduce) {
  State& state = *state_;
  if (state.marks == nullptr) {
    state.log.make_room();
    state.marks = &state.log.open(nullptr);
  }
  const Delivery* delivery = state.marks->delivery;
  if (reduce && delivery != nullptr && std::exchange(state.loader, delivery->identity) != delivery->identity) {
    require_several_classes(*delivery->dataset);
    agree_on_data(state.job.group(), *delivery);
    state.job.warn(delivery->memory.warnings);
  }
  state.reducing = reduce;
  state.reducer.begin(reduce ? state.marks : nullptr);
}

void Replica::ready(std::size_t parameter) { state_->reducer.gradient_ready(parameter); }

void Replica::finish() {
  State& state = *state_;
  float* squares = state.own_squares() + 1;
  if (state.reducing) state.reducer.finish({squares, 1 + state.parameters.size()}, squares, state.own_squares());
  state.log.close(nullptr);
  state.marks = nullptr;
  if (!state.job.device().is_cuda()) state.job.naming_the_step([&] { state.log.make_room(); });
}

void Replica::note_unused(std::size_t parameter) {
  if (std::exchange(state_->warned, true)) return;
  state_->job.warn_now(fmt::format("parameter {} got no gradient", state_->parameters[parameter].name));
}

bool Replica::finite() {
  const std::vector<float> squares = download(state_->job.device(), state_->own_squares(), 2);
  if (std::isfinite(squares[1])) return true;
  state_->job.warn({fmt::format("step {}: {}", state_->log.queued(), state_->job.name_non_finite(squares[0]))});
  return false;
}

Report Replica::report(const std::vector<NamedTensor>& weights) {
  state_->log.pause();
  state_->marks = nullptr;
  return summarise(state_->job, state_->log, {.weights = weights, .bucket_bytes = state_->reducer.bucket_bytes()});
}

}  // namespace ringside::detail
