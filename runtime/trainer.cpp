#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <deque>

#include <ringside/trainer.hpp>

#include "platform/topology/output_file.hpp"
#include "runtime/agreement.hpp"
#include "runtime/checkpoint/checkpointer.hpp"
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
        ledger_(device_.allocate(sizeof(Ledger))),
        passes_(job, model, options),
        replay_(job, passes_, model.replay()),
        updater_(device_, optimizer, options, job.group().size(), passes_.layout().floats,
                 options.clip_norm > 0 || job.overrides().wire.value_or(options.wire) == DataType::kFloat16),
        log_(job, passes_.layout().buckets.size(), !options.trace_file.empty(),
             [this](const StepRecord& step) { retire(step); }) {
    launch(stream(), kernels::Fill{ledger_.data<float>(), 0.0F, sizeof(Ledger) / sizeof(float)});
    if (job.group().rank() == 0 && !options.log_folder.empty()) metrics_.emplace(options.log_folder);
    if (job.group().rank() == 0 && !options.trace_file.empty()) require_writable(options.trace_file);
    // Checkpoints are the same on every path, so the path is no part of `settings_`.
    json facts = settings_;
    facts.update({{"replay", model.replay() != nullptr}, {"fused layers", model.execution().fused}});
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
    accept(first, training_loader_);
    checkpointer_.emplace(job_, options, saved_tensors(), data_facts(*first.delivery), settings_);
    loader_ = &loader;
    const std::optional<SavedProgress> saved = checkpointer_->restore();
    progress_ = saved.value_or(SavedProgress{.position = start});
    loader.seek(progress_.position);
    if (saved)
      log_.start_at(saved->step, download(device_, &ledger()->loss, 1)[0] /
                                     static_cast<double>(std::max<std::size_t>(saved->last_batch, 1)));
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
    progress_ = {log_.queued(), loader_->position(), batch.global_size};
    checkpointer_->save_if_due(progress_);
  }

  Evaluation evaluate(Loader& loader) {
    settle();
    const During phase(*device_.backend(), Phase::kEvaluation);
    replay_.make_room();
    const std::uint64_t batches = loader.batches_per_epoch();
    if (loader.position() % batches != 0) loader.seek((loader.position() / batches + 1) * batches);
    // Each batch's totals come back on their own, since float32 could not count a large set exactly.
    host_totals_ = device_.allocate_pinned(2 * batches * sizeof(float)).buffer;
    device_totals_ = device_.allocate(2 * sizeof(float));
    float* totals = host_totals_.data<float>();
    std::uint64_t samples = 0;
    for (std::uint64_t known = 0; const Batch& batch : loader) {
      const bool is_first = known == 0;
      accept(batch, known);
      if (is_first) job_.share(model_.state());
      passes_.evaluate(batch, device_totals_.data<float>());
      stream().copy(std::exchange(totals, totals + 2), device_totals_.data(), device_totals_.bytes());
      samples += batch.size;
    }
    stream().synchronize();
    std::array<double, 2> sums{};
    for (std::size_t index = 0; index < 2 * batches; ++index) sums.at(index % 2) += host_totals_.data<float>()[index];
    Evaluation all;
    for (const json& theirs : job_.group().exchange("evaluation", {samples, sums[0], sums[1]})) {
      all.samples += theirs[0].get<std::uint64_t>();
      all.loss += theirs[1].get<double>();
      all.accuracy += theirs[2].get<double>();
    }
    all.loss /= static_cast<double>(all.samples);
    all.accuracy /= static_cast<double>(all.samples);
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
          fmt::format("parameter {} got no gradient in some steps, and was given zeros", passes_.unused()->name));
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
  [[nodiscard]] Ledger* ledger() const { return ledger_.data<Ledger>(); }

  [[nodiscard]] SavedTensors saved_tensors() {
    SavedTensors tensors{.weights = passes_.parameters()};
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
    passes_.train(batch, marks, &ledger()->loss);
    launch(stream(), kernels::Fill{&ledger()->attention, checkpointer_ && checkpointer_->has_news() ? 1.0F : 0.0F, 1});
    passes_.reducer().finish({&ledger()->loss, Ledger::kSummed}, &ledger()->squares, &ledger()->own_squares);
    updater_.update(passes_.flat_weights(), passes_.reducer().gradients(), ledger(), marks.step - 1);
    log_.close(ledger());
  }

  void retire(const StepRecord& step) {
    const Ledger& ledger = *step.ledger;
    if (ledger.gradient_scale < 0 || ledger.attention > 0) incidents_.push_back({step.step, step.epoch, ledger});
    if (!metrics_) return;
    const auto samples = static_cast<double>(step.global_size);
    metrics_->write(step.step, {{"epoch", static_cast<double>(step.epoch)},
                                {"loss", ledger.loss / samples},
                                {"learning_rate", updater_.learning_rate(step.step - 1)},
                                {"gradient_norm", updater_.measures() ? std::sqrt(ledger.reduced_squares) : NAN},
                                {"samples_per_second", samples / step.seconds}});
  }

  /// Deals with what steps up to `last` have brought to light. Every rank has the same incidents, so all meet here.
  void attend(std::uint64_t last, bool may_stop) {
    while (!incidents_.empty() && incidents_.front().step <= last) {
      const Incident incident = incidents_.front();
      incidents_.pop_front();
      if (incident.ledger.gradient_scale < 0) report_non_finite(incident);
      if (!(incident.ledger.attention > 0) || !checkpointer_) continue;
      const std::string cause = checkpointer_->share_news();
      if (!may_stop || cause.empty()) continue;
      save();
      checkpointer_->forget_signal();
      interrupted_ = true;
      throw Interrupted(fmt::format("{}: saved step {} in {}", cause, progress_.step, checkpointer_->folder()));
    }
  }

  struct Incident {
    std::uint64_t step;
    std::uint64_t epoch;
    Ledger ledger;
  };

  void report_non_finite(const Incident& incident) {
    constexpr std::uint64_t kMostWarnings = 10;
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
  }

  detail::Job& job_;
  Device& device_;
  Model& model_;
  TrainerOptions options_;
  json settings_;
  Buffer ledger_;
  Buffer host_totals_;
  Buffer device_totals_;
  // These wait for the device as they are destroyed, before the buffers above go.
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
