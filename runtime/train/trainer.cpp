#include <fmt/format.h>

#include <cmath>

#include "pipeline/builtin_dataset.hpp"
#include "platform/base/data_types.hpp"
#include "platform/device/transfer.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/train/evaluator.hpp"
#include "runtime/train/facts.hpp"
#include "runtime/train/phases.hpp"
#include "runtime/train/trainer_impl.hpp"

namespace ringside {

Trainer::Impl::Impl(detail::Rank& rank, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
    : rank_(rank),
      model_(model),
      options_(options),
      settings_(train::training_facts(optimizer, options)),
      layout_(train::agreed_layout(rank, train::parameters_of(model), options.bucket_bytes, options.wire)),
      recorder_(rank, layout_.buckets.size(), !options.trace_file.empty()),
      reducer_(rank, layout_, recorder_, {.wire = options.wire, .accumulates = options.accumulation > 1}),
      runner_(rank, model, layout_, reducer_, options),
      replay_(rank, runner_, model.replay()),
      optimizer_(rank.device, optimizer, options, rank.control.size(), layout_,
                 options.clip_norm > 0 || reducer_.wire() == DataType::kFloat16),
      queue_(rank.device, rank.activity),
      training_loader_(rank),
      divergence_(rank, options.skip_non_finite) {
  check_own_outputs(launcher::described_inputs());
  if (rank.control.rank() == 0 && !options.log_folder.empty()) metrics_.emplace(options.log_folder);
  nlohmann::json facts = settings_;
  facts.update({{"replay", model.replay() != nullptr}, {"fused", model.execution().fused}});
  train::agree_on(rank.control, "making a trainer", facts);
}

Trainer::Impl::~Impl() { device::drain(rank_.device.compute()); }

void Trainer::Impl::prepare_for(const Batch& batch, train::LoaderCheck& loader) {
  if (batch.info == nullptr) throw InputError("a trainer takes only batches that a loader made");
  const detail::BatchInfo& info = *batch.info;
  if (!runner_.is_prepared_for(info)) {
    pause();
    rank_.device.compute().synchronize();
    runner_.prepare(info);
  }
  if (loader.is_agreed(info)) return;
  pause();
  check_own_outputs(pipeline::inputs_of(*info.dataset));
  loader.agree(info);
  if (!state_shared_) train::broadcast_tensors(rank_, model_.state());
  state_shared_ = true;
}

void Trainer::Impl::pause() {
  while (!queue_.is_empty()) retire_oldest();
  recorder_.pause();
}

void Trainer::Impl::drain() {
  pause();
  handle_incidents(queue_.queued(), false);
  divergence_.judge_run();
}

void Trainer::Impl::save() {
  if (!checkpointer_) throw InputError("save needs a checkpoint folder: call resume first");
  drain();
  const base::Clock::time_point start = base::Clock::now();
  checkpointer_->save_now(saved_progress_);
  recorder_.add_pause(&report::StepTotals::Pauses::saving, base::Clock::now() - start);
}

void Trainer::Impl::stop_if_signalled() {
  const std::string cause = checkpointer_->share_stop_requests();
  if (cause.empty()) return;
  save();
  checkpointer_->forget_signal();
  interrupted_ = true;
  throw Interrupted(fmt::format("{}: saved step {} in {}", cause, saved_progress_.step, checkpointer_->folder()));
}

void Trainer::Impl::check_own_outputs(const std::vector<base::NamedPath>& inputs) const {
  if (rank_.control.rank() != 0) return;
  base::check_outputs({{"the trace", options_.trace_file},
                       {"the log", options_.log_folder, report::MetricsLog::entries()},
                       {"the checkpoints in", checkpoint_folder_, train::CheckpointStore::entries()}},
                      inputs);
}

nlohmann::json Trainer::Impl::arithmetic() const {
  const Execution execution = model_.execution();
  const char* precision = execution.tf32.value_or(false) ? "tf32" : "fp32";
  nlohmann::json facts = settings_;
  facts.update({{"seed", options_.seed},
                {"accumulation", options_.accumulation},
                {"wire", base::names_of(reducer_.wire()).nccl_tests},
                {"bucket_bytes", rank_.overrides.bucket_bytes.value_or(options_.bucket_bytes)},
                {"precision", execution.bf16 ? "bf16" : precision},
                {"fused", execution.fused},
                {"device", rank_.device.is_cuda() ? "cuda" : "cpu"},
                {"ranks", rank_.control.size()}});
  return facts;
}

std::uint64_t Trainer::Impl::resume(Loader& loader, const CheckpointOptions& options) {
  if (queue_.queued() != 0 || checkpointer_) throw InputError("resume must be called once, before the first step");
  const device::PhaseScope phase(rank_.device, train::kCheckpointing);
  // The model has its state, and the data its fingerprint, only once a batch has been seen.
  const std::uint64_t start = loader.position();
  const Batch& first = loader.next();
  checkpoint_folder_ = options.folder;
  prepare_for(first, training_loader_);
  checkpointer_.emplace(rank_, options, train::saved_tensors(model_, runner_, optimizer_), *first.info, arithmetic());
  loader_ = &loader;

  const std::optional<train::Restored> saved = checkpointer_->restore();
  saved_progress_ =
      saved ? saved->progress : train::SavedProgress{.position = start, .rate_ranks = optimizer_.rate_ranks()};
  loader.seek(saved_progress_.position);
  if (!saved) return 0;
  const std::uint64_t step = saved_progress_.step;
  divergence_.note_resume(saved->healthy);
  optimizer_.restore(saved_progress_.rate_ranks, saved->steps_missed);
  queue_.start_at(step);
  recorder_.start_at(step, device::download(rank_.device, &optimizer_.scalars()->loss, 1)[0] / saved->last_weight);
  if (metrics_) metrics_->start_at(step + 1);
  return step;
}

Evaluation Trainer::Impl::evaluate(Loader& loader) {
  drain();
  const base::Clock::time_point start = base::Clock::now();
  const device::PhaseScope phase(rank_.device, train::kEvaluation);
  replay_.make_room();
  const std::uint64_t batches = loader.batches_per_epoch();
  if (loader.position() % batches != 0) loader.seek((loader.position() / batches + 1) * batches);
  train::Evaluator evaluator(rank_, runner_);
  train::LoaderCheck test_loader(rank_);
  state_shared_ = false;  // All ranks score with rank 0's latest state.
  for (const Batch& batch : loader) {
    prepare_for(batch, test_loader);
    evaluator.add(batch);
    if (checkpointer_ && evaluator.is_time_to_check_signals()) stop_if_signalled();
  }
  const Evaluation all = evaluator.finish();
  if (!std::isfinite(all.loss))
    rank_.warnings.share({"the loss on the test set is not finite, so its accuracy is unknown"});
  rank_.warnings.share(loader.warnings());
  if (metrics_) metrics_->write(queue_.queued(), {{"evaluation_loss", all.loss}, {"accuracy", all.accuracy}}, true);
  recorder_.add_pause(&report::StepTotals::Pauses::evaluating, base::Clock::now() - start);
  return evaluation_.emplace(all);
}

Report Trainer::Impl::report() {
  drain();
  if (metrics_) metrics_->flush();
  std::vector<std::string> warnings;
  if (unused_) {
    warnings.push_back(
        fmt::format("parameter {} got no gradient in some steps, and is not updated where no rank has one",
                    runner_.parameters()[*unused_].name));
  }
  if (metrics_ && !metrics_->failure().empty()) warnings.push_back(metrics_->failure());
  return report::summarise(rank_, recorder_,
                           {.weights = runner_.parameters(),
                            .bucket_bytes = reducer_.bucket_bytes(),
                            .work = runner_.work(training_batch_),
                            .roof =
                                [this] {
                                  return roof_ ? *roof_
                                               : roof_.emplace(report::measure_roof(
                                                     rank_.device, model_, {reducer_.gradients(), layout_.floats}));
                                },
                            .evaluation = evaluation_,
                            .interrupted = interrupted_,
                            .trace_file = options_.trace_file,
                            .warnings = warnings,
                            .execution = model_.execution(),
                            .saving_cpu_seconds = checkpointer_ ? checkpointer_->background_cpu_seconds() : 0,
                            .accumulation = options_.accumulation});
}

Progress Trainer::Impl::progress() const {
  const report::StepTotals& totals = recorder_.totals();
  const report::StepTotals::Steady typical = totals.typical();
  return {.steps = queue_.finished(),
          .loss = totals.loss.value_or(0),
          .samples_per_second = totals.steps == 0 ? 0 : static_cast<double>(typical.samples) / typical.seconds};
}

std::vector<float> Trainer::Impl::weights(std::size_t parameter) {
  pause();
  const collectives::Slice slice = runner_.slice_of(parameter);
  return device::download(rank_.device, runner_.flat_weights() + slice.first, slice.count);
}

Trainer::Trainer(Context& context, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(detail::Rank::of(context), model, optimizer, options)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

std::uint64_t Trainer::resume(Loader& loader, const CheckpointOptions& options) {
  return impl_->resume(loader, options);
}

void Trainer::save() { impl_->save(); }

void Trainer::step(const Batch& batch) { impl_->step(batch); }
Evaluation Trainer::evaluate(Loader& loader) { return impl_->evaluate(loader); }

Report Trainer::report() { return impl_->report(); }

Progress Trainer::progress() const { return impl_->progress(); }

std::vector<float> Trainer::weights(std::size_t parameter) { return impl_->weights(parameter); }

}  // namespace ringside
