#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <deque>

#include <ringside/trainer.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "platform/topology/output_file.hpp"
#include "platform/topology/text.hpp"
#include "runtime/agreement.hpp"
#include "runtime/checkpoint/checkpointer.hpp"
#include "runtime/evaluator.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/passes.hpp"
#include "runtime/replay_control.hpp"
#include "runtime/report/metrics_log.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/updater.hpp"
#include "runtime/weights.hpp"

namespace ringside {

using kernels::Ledger;
using nlohmann::json;

class Trainer::Impl {
 public:
  Impl(detail::Job& job, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
      : job_(job),
        device_(job.device()),
        model_(model),
        options_(options),
        settings_(training_facts(optimizer, options)),
        passes_(job, model, options),
        replay_(job, passes_, model.replay()),
        updater_(device_, optimizer, options, job.group().size(), passes_.layout(),
                 options.clip_norm > 0 || job.overrides().wire.value_or(options.wire) == DataType::kFloat16),
        log_(job, passes_.layout().buckets.size(), !options.trace_file.empty(),
             [this](const StepRecord& step) { retire(step); }) {
    check_own_outputs(described_inputs());
    if (job.group().rank() == 0 && !options.log_folder.empty()) metrics_.emplace(options.log_folder);
    json facts = settings_;
    facts.update({{"replay", model.replay() != nullptr}, {"fused", model.execution().fused}});
    agree(job.group(), "making a trainer", facts);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { drain(stream()); }

  std::uint64_t resume(Loader& loader, const CheckpointOptions& options) {
    if (log_.queued() != 0 || checkpointer_) throw InputError("resume must be called once, before the first step");
    const During phase(*device_.backend(), Phase::kCheckpoint);
    const std::uint64_t start = loader.position();
    const Batch& first = loader.next();
    checkpoint_folder_ = options.folder;
    accept(first, training_loader_);
    checkpointer_.emplace(job_, options, saved_tensors(), *first.delivery, arithmetic());
    loader_ = &loader;
    const std::optional<Restored> saved = checkpointer_->restore();
    progress_ = saved ? saved->progress : SavedProgress{.position = start, .rate_ranks = updater_.rate_ranks()};
    loader.seek(progress_.position);
    if (!saved) return 0;
    resumed_unhealthy_ = !saved->healthy;
    if (metrics_) metrics_->start_at(progress_.step + 1);
    updater_.restore(progress_.rate_ranks, saved->steps_missed);
    log_.start_at(progress_.step, download(device_, &ledger()->loss, 1)[0] / saved->last_weight);
    return progress_.step;
  }

  void save() {
    if (!checkpointer_) throw InputError("save needs a checkpoint folder: call resume first");
    settle();
    checkpointer_->save_now(progress_);
  }

  void step(const Batch& batch) {
    accept(batch, training_loader_);
    job_.naming_the_step([&] { log_.make_room(); });
    attend(log_.certainly_retired(), true);
    job_.naming_the_step([&] { queue_step(batch); });
    if (!checkpointer_) return;
    progress_ = {log_.queued(), loader_->position(), batch.global_size, updater_.rate_ranks()};
    checkpointer_->save_if_due(progress_);
  }

  Evaluation evaluate(Loader& loader) {
    settle();
    const During phase(*device_.backend(), Phase::kEvaluation);
    replay_.make_room();
    const std::uint64_t batches = loader.batches_per_epoch();
    if (loader.position() % batches != 0) loader.seek((loader.position() / batches + 1) * batches);
    Evaluator evaluator(job_, passes_);
    for (std::uint64_t known = 0; const Batch& batch : loader) {
      const bool is_first = known == 0;
      accept(batch, known);
      if (is_first) job_.share(model_.state());
      evaluator.add(batch);
      if (checkpointer_ && evaluator.is_time_to_meet()) stop_if_signalled();
    }
    const Evaluation all = evaluator.finish();
    if (!std::isfinite(all.loss)) {
      job_.warn({"the loss on the test set is not finite, so its accuracy is unknown"});
    }
    job_.warn(loader.warnings());
    if (metrics_) metrics_->write(log_.queued(), {{"evaluation_loss", all.loss}, {"accuracy", all.accuracy}}, true);
    return evaluation_.emplace(all);
  }

  Report report() {
    settle();
    if (metrics_) metrics_->flush();
    std::vector<std::string> warnings;
    if (passes_.unused() != nullptr)
      warnings.push_back(
          fmt::format("parameter {} got no gradient in some steps, and is not updated where no rank has one",
                      passes_.unused()->name));
    if (metrics_ && !metrics_->failure().empty()) warnings.push_back(metrics_->failure());
    return summarise(job_, log_,
                     {.weights = passes_.parameters(),
                      .bucket_bytes = passes_.reducer().bucket_bytes(),
                      .work = passes_.work(),
                      .evaluation = evaluation_,
                      .interrupted = interrupted_,
                      .trace_file = options_.trace_file,
                      .warnings = warnings,
                      .execution = model_.execution()});
  }

  [[nodiscard]] Progress progress() const { return log_.progress(); }

  std::vector<float> weights(std::size_t parameter) {
    pause();
    const Slice slice = passes_.slice_of(parameter);
    return download(device_, passes_.flat_weights() + slice.first, slice.count);
  }

 private:
  Stream& stream() { return device_.compute(); }
  [[nodiscard]] Ledger* ledger() const { return updater_.ledger(); }

  void check_own_outputs(const std::vector<NamedPath>& inputs) const {
    if (job_.group().rank() != 0) return;
    check_outputs({{"the trace", options_.trace_file},
                   {"the log", options_.log_folder, MetricsLog::entries()},
                   {"the checkpoints in", checkpoint_folder_, CheckpointStore::entries()}},
                  inputs);
  }

  /// Every setting that changes the arithmetic, for a resume to compare.
  [[nodiscard]] json arithmetic() const {
    const Execution how = model_.execution();
    json facts = settings_;
    facts.update({{"seed", options_.seed},
                  {"accumulation", options_.accumulation},
                  {"wire", name_of(job_.overrides().wire.value_or(options_.wire))},
                  {"bucket_bytes", job_.overrides().bucket_bytes.value_or(options_.bucket_bytes)},
                  {"precision", how.bf16 ? "bf16" : (how.tf32.value_or(false) ? "tf32" : "fp32")},
                  {"fused", how.fused},
                  {"device", device_.is_cuda() ? "cuda" : "cpu"},
                  {"ranks", job_.group().size()}});
    return facts;
  }

  [[nodiscard]] SavedTensors saved_tensors() {
    SavedTensors tensors{.weights = passes_.parameters(),
                         .ledger = ledger(),
                         .steps_missed = updater_.steps_missed(),
                         .parameters = passes_.parameters().size()};
    for (const auto& [name, flat] : updater_.state()) {
      for (const NamedTensor& parameter : passes_.parameters())
        tensors.optimizer.push_back({parameter.name + '.' + name, parameter.spec,
                                     flat + (static_cast<float*>(parameter.data) - passes_.flat_weights())});
    }
    tensors.optimizer.push_back({"steps_applied", {DataType::kUint64}, &ledger()->applied});
    tensors.optimizer.push_back({"last_loss_sum", {DataType::kFloat32}, &ledger()->loss});
    for (const NamedTensor& tensor : model_.state()) tensors.weights.push_back(tensor);
    return tensors;
  }

  /// Gets ready for a batch. `known_loader` is the one that the ranks last agreed on.
  void accept(const Batch& batch, std::uint64_t& known_loader) {
    if (batch.delivery == nullptr) throw InputError("a trainer takes only batches that a loader made");
    const detail::Delivery& delivery = *batch.delivery;
    if (delivery.identity == known_loader && passes_.fits(delivery)) return;
    pause();
    if (!passes_.fits(delivery)) {
      stream().synchronize();
      passes_.prepare(delivery);
    }
    if (delivery.identity == known_loader) return;
    require_several_classes(*delivery.dataset);
    check_own_outputs(inputs_of(*delivery.dataset));
    agree_on_data(job_.group(), delivery);
    job_.warn(delivery.memory.warnings);
    job_.warn(delivery.warnings);
    if (!std::exchange(state_shared_, true)) job_.share(model_.state());
    known_loader = delivery.identity;
  }

  void queue_step(const Batch& batch) {
    evaluation_.reset();
    StepMarks& marks = log_.open(&batch);
    const ReplayControl::Step path = replay_.before_step(batch, marks.step);
    marks.replayed = path.replayed;
    marks.warm_up = marks.warm_up || path.warm_up;
    if (metrics_) metrics_->start_at(marks.step);
    passes_.train(batch, marks, ledger());
    launch(stream(), kernels::Fill{&ledger()->attention, checkpointer_ && checkpointer_->has_news() ? 1.0F : 0.0F, 1});
    passes_.reducer().finish(updater_.totals(passes_.has_gradient(), marks.step - 1), &ledger()->squares,
                             &ledger()->own_squares);
    updater_.update(passes_.flat_weights(), passes_.reducer().gradients(), batch.global_size, marks.step - 1);
    log_.close(ledger());
  }

  void retire(const StepRecord& step) {
    const Ledger& ledger = *step.ledger;
    updater_.retire(ledger, step.step - 1);
    skips_in_a_row_ = ledger.gradient_scale < 0 ? skips_in_a_row_ + 1 : 0;
    any_target_counted_ = any_target_counted_ || ledger.weight != 0;
    if (ledger.gradient_scale < 0 || ledger.attention > 0)
      incidents_.push_back({step.step, step.epoch, ledger, skips_in_a_row_});
    if (!metrics_) return;
    const auto samples = static_cast<double>(step.global_size);
    metrics_->write(
        step.step,
        {{"epoch", static_cast<double>(step.epoch)},
         {"loss", ledger.loss / double{ledger.weight}},
         {"learning_rate", updater_.learning_rate(step.step - 1)},
         {"gradient_norm", updater_.measures() ? std::sqrt(ledger.reduced_squares) * samples / ledger.weight : NAN},
         {"samples_per_second", samples / step.seconds}});
    if (!metrics_->failure().empty()) job_.warn_now(metrics_->failure());
  }

  /// Deals with what steps up to `last` have brought to light. Every rank has the same incidents, so all meet here.
  void attend(std::uint64_t last, bool may_stop) {
    while (!incidents_.empty() && incidents_.front().step <= last) {
      const Incident incident = incidents_.front();
      incidents_.pop_front();
      if (incident.ledger.gradient_scale < 0) report_non_finite(incident);
      if (!(incident.ledger.attention > 0) || !checkpointer_) continue;
      if (may_stop) {
        stop_if_signalled();
      } else {
        checkpointer_->share_news();
      }
    }
  }

  /// Collective.
  void stop_if_signalled() {
    const std::string cause = checkpointer_->share_news();
    if (cause.empty()) return;
    save();
    checkpointer_->forget_signal();
    interrupted_ = true;
    throw Interrupted(fmt::format("{}: saved step {} in {}", cause, progress_.step, checkpointer_->folder()));
  }

  struct Incident {
    std::uint64_t step;
    std::uint64_t epoch;
    Ledger ledger;
    std::uint64_t skips_in_a_row;
  };

  static std::string divergence(std::uint64_t skips) {
    return fmt::format(
        "the last {} had gradients that were not finite, and nothing was learnt. If training has diverged, go back to "
        "a checkpoint from before, with a lower learning rate or clipping",
        counted(skips, "step"));
  }

  void report_non_finite(const Incident& incident) {
    constexpr std::uint64_t kMostWarnings = 10;
    constexpr std::uint64_t kMostInARow = 100;
    if (incident.skips_in_a_row == kMostInARow)
      throw SharedFailure(fmt::format("step {}: {}", incident.step, divergence(kMostInARow)), 1);
    if (options_.skip_non_finite && ++skips_ > kMostWarnings) return;
    const std::string message = fmt::format("step {}, in epoch {}: {}", incident.step, incident.epoch + 1,
                                            job_.name_non_finite(incident.ledger.own_squares));
    if (!options_.skip_non_finite) {
      throw SharedFailure(
          message + ". The step was not applied. If training has diverged, try a lower learning rate or clipping", 1);
    }
    job_.warn({message + (skips_ == kMostWarnings ? ": skipped, and later ones will only be counted" : ": skipped")});
  }

  void pause() {
    job_.naming_the_step([this] { log_.pause(); });
  }

  void settle() {
    pause();
    attend(log_.queued(), false);
    const std::string failure = why_nothing_was_learnt();
    if (!failure.empty() || seemed_failed_) job_.fail_at_end(failure);
    seemed_failed_ = !failure.empty();
  }

  /// Empty if a run that ended here would have gone well.
  [[nodiscard]] std::string why_nothing_was_learnt() const {
    constexpr std::uint64_t kMostAtTheEnd = 10;
    const std::uint64_t steps = log_.totals().steps;
    if (steps == 0)
      return resumed_unhealthy_ ? "the run has taken no step since a checkpoint that seems to have diverged" : "";
    if (skips_in_a_row_ >= std::min(kMostAtTheEnd, steps)) return divergence(skips_in_a_row_);
    return any_target_counted_ ? "" : "every target was -100, which is ignored, so nothing was learnt";
  }

  detail::Job& job_;
  Device& device_;
  Model& model_;
  TrainerOptions options_;
  json settings_;
  std::filesystem::path checkpoint_folder_;
  Passes passes_;
  ReplayControl replay_;
  Updater updater_;
  StepLog log_;
  std::optional<MetricsLog> metrics_;
  std::optional<Checkpointer> checkpointer_;

  Loader* loader_ = nullptr;
  SavedProgress progress_;
  std::uint64_t training_loader_ = 0;
  bool state_shared_ = false;
  std::deque<Incident> incidents_;
  std::uint64_t skips_ = 0;
  std::uint64_t skips_in_a_row_ = 0;
  bool any_target_counted_ = false;
  bool resumed_unhealthy_ = false;
  bool seemed_failed_ = false;
  bool interrupted_ = false;
  std::optional<Evaluation> evaluation_;
};

Trainer::Trainer(Context& context, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(context.job(), model, optimizer, options)) {}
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
