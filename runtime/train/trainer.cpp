#include <fmt/format.h>

#include "platform/base/data_types.hpp"
#include "platform/base/text.hpp"
#include "platform/device/transfer.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/train/facts.hpp"
#include "runtime/train/phases.hpp"
#include "runtime/train/trainer_impl.hpp"
#include "runtime/train/weights/loading.hpp"

namespace ringside {

Trainer::Impl::Impl(detail::Rank& rank, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
    : rank_(rank),
      model_(model),
      options_(options),
      settings_(train::training_facts(optimizer, options)),
      treatments_(train::apply_groups(model, options.groups)),
      layout_(train::agreed_layout(rank, train::parameters_of(model, treatments_, false), options.bucket_bytes,
                                   options.wire)),
      recorder_(rank, layout_.buckets.size(), !options.trace_file.empty()),
      reducer_(rank, layout_, recorder_, {.wire = options.wire, .accumulates = options.accumulation > 1}),
      parameters_(rank, model, treatments_, layout_, options.seed),
      runner_(rank, model, parameters_, &reducer_, options),
      replay_(rank, runner_, model.replay()),
      optimizer_(rank.device, optimizer, options, rank.control.size(), layout_, treatments_,
                 options.clip_norm > 0 || reducer_.wire() == DataType::kFloat16),
      queue_(rank.device, rank.activity),
      training_loader_(rank),
      own_batches_(rank),
      divergence_(rank, options.skip_non_finite) {
  check_own_outputs(launcher::described_inputs());
  if (rank.control.rank() == 0 && !options.log_folder.empty()) metrics_.emplace(options.log_folder);
  nlohmann::json facts = settings_;
  facts.update({{"replay", model.replay() != nullptr}, {"fused", model.execution().fused}});
  facts.update(nlohmann::json(model.execution().settings));
  train::agree_on(rank.control, "making a trainer", facts);
}

Trainer::Impl::~Impl() { device::drain(rank_.device.compute()); }

void Trainer::Impl::prepare_for(const Batch& batch) {
  if (batch.info == nullptr) throw InputError("no loader made this batch: give the trainer your own as Tensors");
  const detail::BatchInfo& info = *batch.info;
  runner_.return_state();
  if (!runner_.is_prepared_for(info)) {
    pause();
    runner_.prepare(info);
  }
  if (training_loader_.is_agreed(info)) return;
  pause();
  const bool is_first = !data_;
  check_own_outputs(data_.emplace(info).inputs);
  training_loader_.agree(info);
  if (is_first) train::broadcast_tensors(rank_, model_.state());
}

void Trainer::Impl::prepare(Loader& loader) {
  const std::uint64_t start = loader.position();
  prepare_for(loader.next());
  loader.seek(start);
}

void Trainer::Impl::prepare(const Tensors& example) { prepare_for(own_batches_.take_alone(example)); }

void Trainer::Impl::require_prepared(const char* call) const {
  if (!data_) throw InputError(fmt::format("{} needs a model that is ready for its data: call prepare first", call));
}

LoadedWeights Trainer::Impl::load_weights(const Weights& weights) {
  require_prepared("load_weights");
  if (resumed_) {
    if (rank_.control.rank() == 0)
      rank_.log.info(fmt::format("weights: the checkpoint's are used, and not those in {}",
                                 base::printable(weights.path().native())));
    return {};
  }
  if (queue_.queued() != 0) throw InputError("load_weights must be called before the first step");
  const device::PhaseScope phase(rank_.device, train::kLoadingWeights);
  runner_.return_state();
  LoadedWeights outcome =
      train::load_weights(rank_, weights, model_, parameters_, data_.value_or(train::DataTraits()), false);
  const std::vector<std::string> head = model_.weight_scheme().head;
  head_replaced_ =
      std::ranges::any_of(outcome.replaced, [&](const std::string& name) { return train::matches_any(head, name); });
  return outcome;
}

void Trainer::Impl::pause() {
  wait();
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

std::uint64_t Trainer::Impl::resume(Loader* loader, const CheckpointOptions& options) {
  if (queue_.queued() != 0 || checkpointer_) throw InputError("resume must be called once, before the first step");
  const device::PhaseScope phase(rank_.device, train::kCheckpointing);
  // The model has its state, and the data its fingerprint, only once a batch has been seen.
  const std::uint64_t start = loader != nullptr ? loader->position() : 0;
  const detail::BatchInfo* info = &own_batches_.info();
  if (loader != nullptr) {
    const Batch& first = loader->next();
    prepare_for(first);
    info = first.info;
  }
  require_prepared("resume without a loader");
  runner_.return_state();
  const train::DataTraits data(*info);
  checkpoint_folder_ = options.folder;
  check_own_outputs(data.inputs);
  checkpointer_.emplace(rank_, options, train::saved_tensors(model_, parameters_, optimizer_), *info, arithmetic(),
                        model_.execution().settings);
  checkpointer_->note({{"config", train::describe_model(model_.weight_scheme(), data)}});
  loader_ = loader;

  const std::optional<train::Restored> saved = checkpointer_->restore();
  saved_progress_ =
      saved ? saved->progress : train::SavedProgress{.position = start, .rate_ranks = optimizer_.rate_ranks()};
  if (loader != nullptr) loader->seek(saved_progress_.position);
  if (!saved) return 0;
  const std::uint64_t step = saved_progress_.step;
  divergence_.note_resume(saved->healthy);
  optimizer_.restore(saved_progress_.rate_ranks, saved->steps_missed);
  queue_.start_at(step);
  recorder_.start_at(step, device::download(rank_.device, &optimizer_.scalars()->loss, 1)[0] / saved->last_weight);
  if (metrics_) metrics_->start_at(step + 1);
  resumed_ = true;
  resume_validation(saved->validation);
  return step;
}

Report Trainer::Impl::report() {
  drain();
  if (metrics_) metrics_->flush();
  std::vector<std::string> warnings;
  if (unused_) {
    warnings.push_back(
        fmt::format("parameter {} got no gradient in some steps, and is not updated where no rank has one",
                    parameters_.trained()[*unused_].name));
  }
  if (metrics_ && !metrics_->failure().empty()) warnings.push_back(metrics_->failure());
  return report::summarise(rank_, recorder_,
                           {.weights = parameters_.all(),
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
                            .accumulation = options_.accumulation,
                            .evaluations = history_.evaluations(),
                            .best_step = history_.best_step(),
                            .stopped_early = history_.should_stop()});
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
  const NamedTensor& tensor = parameters_.at(parameter);
  return device::download(rank_.device, static_cast<const float*>(tensor.data), tensor.spec.elements());
}

Trainer::Trainer(Context& context, Model& model, const Optimizer& optimizer, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(detail::Rank::of(context), model, optimizer, options)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::prepare(Loader& loader) { impl_->prepare(loader); }
void Trainer::prepare(const Tensors& example) { impl_->prepare(example); }
LoadedWeights Trainer::load_weights(const Weights& weights) { return impl_->load_weights(weights); }
void Trainer::validate_with(Loader& loader, const ValidationOptions& options) { impl_->validate_with(loader, options); }
void Trainer::validate_with(BatchSource source, const ValidationOptions& options) {
  impl_->validate_with(std::move(source), options);
}
std::uint64_t Trainer::resume(Loader& loader, const CheckpointOptions& options) {
  return impl_->resume(&loader, options);
}
std::uint64_t Trainer::resume(const CheckpointOptions& options) { return impl_->resume(nullptr, options); }
void Trainer::save() { impl_->save(); }
void Trainer::step(const Batch& batch) { impl_->step(batch); }
void Trainer::step(const Tensors& batch) { impl_->step(batch); }
void Trainer::wait() { impl_->wait(); }
Evaluation Trainer::evaluate(Loader& loader) { return impl_->evaluate(loader); }
Evaluation Trainer::evaluate(const BatchSource& source) { return impl_->evaluate(source); }
Evaluation Trainer::validate() { return impl_->validate(); }
const std::vector<Evaluation>& Trainer::evaluations() const { return impl_->history().evaluations(); }
bool Trainer::should_stop() const { return impl_->history().should_stop(); }
std::uint64_t Trainer::export_weights(const std::filesystem::path& folder) { return impl_->export_weights(folder); }
Report Trainer::report() { return impl_->report(); }
Progress Trainer::progress() const { return impl_->progress(); }
std::vector<float> Trainer::weights(std::size_t parameter) { return impl_->weights(parameter); }

}  // namespace ringside
