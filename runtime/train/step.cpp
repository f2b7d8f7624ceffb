#include <cmath>

#include "platform/device/backend.hpp"
#include "runtime/train/trainer_impl.hpp"

namespace ringside {

/// The host only queues work here. The device runs it later, and decides by itself whether to clip or skip the step.
void Trainer::Impl::step(const Batch& batch) {
  // Take the batch. Its loader has already made the compute stream wait for its copy to the device.
  prepare_for(batch);
  training_loader_.warn_of_damage(*batch.info);

  // Wait until the device has room: a GPU has two steps queued at most, and the CPU one. Finished steps may show a
  // gradient that is not finite, or a signal.
  while (queue_.is_full()) retire_oldest();
  handle_incidents(queue_.finished_on_all_ranks(), true);

  training_batch_ = batch.info->largest_batch;
  evaluation_.reset();
  try {
    const std::uint64_t step = queue_.begin_step();
    kernels::StepScalars* scalars = optimizer_.scalars();
    recorder_.begin_step(step, &batch);
    const train::ReplayControl::Step path = replay_.before_step(batch, step);
    recorder_.note_replay(path.replayed, path.warm_up);

    // Forward and backward, one micro-batch at a time. During the last backward pass, each bucket of gradients is
    // reduced over the ranks as soon as it is full. A rank with no samples still reduces its zeros.
    runner_.begin_step(step);
    const std::size_t micro_batches = runner_.micro_batches(batch);
    for (std::size_t index = 0; index < micro_batches; ++index) {
      const bool is_last = index + 1 == micro_batches;
      runner_.forward(batch, index);
      reducer_.begin_backward(is_last);
      runner_.backward();  // Calls reducer_.gradient_ready, which starts the all-reduces.
      if (const auto unused = reducer_.end_backward()) unused_ = unused;
      if (!is_last) reducer_.accumulate();
    }
    if (micro_batches == 0) {
      reducer_.begin_backward(true);
      reducer_.end_backward();
    }

    // A few totals follow the last bucket: the loss, the gradient's squares, the parameters that had no gradient, and
    // whether any rank wants to stop. The compute stream then waits for all the reductions.
    runner_.sum_scores(batch, scalars);
    const bool wants_to_stop = checkpointer_ && checkpointer_->stop_requested();
    device::launch(rank_.device.compute(), kernels::Fill{&scalars->stop_requested, wants_to_stop ? 1.0F : 0.0F, 1});
    const std::span<float> totals = optimizer_.totals(runner_.has_gradient(), step);
    recorder_.end_backward();
    reducer_.finish(totals, &scalars->squares, &scalars->own_squares);
    recorder_.end_reduction();

    // Clip and update: the first works out a scale for the gradient, and the second applies it. Every rank has the
    // same gradient, so every rank gets the same weights.
    optimizer_.clip(reducer_.gradients(), batch.global_size, step);
    optimizer_.update(parameters_.flat(), reducer_.gradients(), step);

    // Record. The times and the scalars are read when the step is retired.
    recorder_.end_step(queue_.end_step(scalars));
  } catch (const Error&) {
    rank_.activity.rethrow_with_step();
  }

  // Validation comes first, so that this step's checkpoint has its result.
  const std::uint64_t position = loader_ != nullptr ? loader_->position() : 0;
  saved_progress_ = {queue_.queued(), position, batch.global_size, optimizer_.rate_ranks()};
  if (history_.is_due(queue_.queued())) validate();
  if (checkpointer_ && checkpointer_->save_if_due(saved_progress_)) recorder_.end_save();
}

void Trainer::Impl::step(const Tensors& batch) {
  recorder_.begin_meeting();
  const Batch& taken = own_batches_.take(batch);
  recorder_.end_meeting();
  step(taken);
  if (!rank_.device.is_cuda()) wait();  // A program cannot order its own writes on the CPU's stream.
}

void Trainer::Impl::wait() {
  while (!queue_.is_empty()) retire_oldest();
}

void Trainer::Impl::retire_oldest() {
  const kernels::StepScalars& scalars = queue_.wait_for_oldest();
  const report::FinishedStep step =
      recorder_.collect(report::StepOutcome{scalars.loss, scalars.weight, scalars.is_skipped()});
  optimizer_.retire(scalars, step.number);
  divergence_.note_step(step.number, step.epoch, scalars);
  if (scalars.stop_requested > 0) stop_requests_.push_back(step.number);
  if (!metrics_) return;

  const auto samples = static_cast<double>(step.samples);
  const double norm = optimizer_.measures() ? std::sqrt(scalars.reduced_squares) * samples / scalars.weight : NAN;
  metrics_->start_at(step.number);
  metrics_->write(step.number, {{"epoch", static_cast<double>(step.epoch)},
                                {"loss", scalars.loss / double{scalars.weight}},
                                {"learning_rate", optimizer_.learning_rate(step.number)},
                                {"gradient_norm", norm},
                                {"samples_per_second", samples / step.seconds}});
  if (!metrics_->failure().empty()) rank_.warnings.log_now(metrics_->failure());
}

void Trainer::Impl::handle_incidents(std::uint64_t last, bool may_stop) {
  divergence_.handle_skips(last);
  while (!stop_requests_.empty() && stop_requests_.front() <= last) {
    stop_requests_.pop_front();
    if (!checkpointer_) continue;
    if (may_stop) {
      stop_if_signalled();
    } else {
      checkpointer_->share_stop_requests();  // It throws if a save has failed.
    }
  }
}

}  // namespace ringside
