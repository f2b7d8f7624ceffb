// Evaluations, and the best weights that they find.

#include <fmt/format.h>

#include <cmath>

#include "platform/base/text.hpp"
#include "platform/device/transfer.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/safetensors.hpp"
#include "runtime/train/facts.hpp"
#include "runtime/train/phases.hpp"
#include "runtime/train/trainer_impl.hpp"
#include "runtime/train/weights/export.hpp"
#include "runtime/train/weights/loading.hpp"

namespace ringside {
namespace {

std::vector<std::byte> bytes_on_device(Device& device, const NamedTensor& tensor) {
  return device::download(device, static_cast<const std::byte*>(tensor.data), tensor.spec.bytes());
}

/// Reads the tensors of a checkpoint, which must outlive the result.
train::TensorReader reader_of(const train::CheckpointStore::Loaded& checkpoint) {
  const Buffer& file = checkpoint.files.at(train::CheckpointStore::kWeightsFile);
  return [saved = storage::read_safetensors(storage::view_of(file))](const NamedTensor& wanted) {
    const auto found = std::ranges::find(saved, wanted.name, &NamedTensor::name);
    if (found == saved.end() || found->spec != wanted.spec) throw Error("the best checkpoint is of another model");
    const auto* bytes = static_cast<const std::byte*>(found->data);
    return std::vector(bytes, bytes + wanted.spec.bytes());
  };
}

}  // namespace

Evaluation Trainer::Impl::score(const std::function<Evaluation(train::Evaluator&)>& run) {
  drain();
  const base::Clock::time_point start = base::Clock::now();
  const device::PhaseScope phase(rank_.device, train::kEvaluation);
  replay_.make_room();
  train::Evaluator evaluator(rank_, runner_);
  Evaluation result = run(evaluator);
  result.step = queue_.queued();
  if (metrics_) metrics_->write(result);
  recorder_.add_pause(&report::StepTotals::Pauses::evaluating, base::Clock::now() - start);
  return result;
}

Evaluation Trainer::Impl::score(Loader& loader, std::uint64_t batches) {
  train::Evaluator::Hooks hooks;
  hooks.at_first_batch = [this](const detail::BatchInfo& info) {
    check_own_outputs(pipeline::inputs_of(*info.dataset));
  };
  if (checkpointer_) hooks.check_signals = [this] { stop_if_signalled(); };
  return score([&](train::Evaluator& evaluator) { return evaluator.score(loader, batches, hooks); });
}

Evaluation Trainer::Impl::score(const BatchSource& source, std::uint64_t max_batches) {
  require_prepared("an evaluation of a program's own batches");
  return score([&](train::Evaluator& evaluator) {
    if (checkpointer_) stop_if_signalled();  // Only now, since ranks need not have as many batches.
    return evaluator.score(source, max_batches);
  });
}

Evaluation Trainer::Impl::evaluate(Loader& loader) {
  train::skip_to_epoch_start(loader);
  Evaluation result = score(loader, loader.batches_per_epoch());
  if (!validation_) record(result);
  return evaluation_.emplace(std::move(result));
}

Evaluation Trainer::Impl::evaluate(const BatchSource& source) {
  Evaluation result = score(source, UINT64_MAX);
  if (!validation_) record(result);
  return evaluation_.emplace(std::move(result));
}

void Trainer::Impl::choose_validation(const ValidationOptions& options, const std::string& data) {
  if (validation_ || checkpointer_) throw InputError("validate_with must be called once, before resume");
  history_.choose(model_, options, data);
  train::agree_on(rank_.control, "setting up validation",
                  {{"the steps between validations", options.every_steps},
                   {"the batches in a validation", options.max_batches},
                   {"the criterion for the best weights", history_.criterion()},
                   {"the patience", options.patience}});
}

void Trainer::Impl::validate_with(Loader& loader, const ValidationOptions& options) {
  const std::uint64_t batches =
      std::min(options.max_batches == 0 ? UINT64_MAX : options.max_batches, loader.batches_per_epoch());
  loader.seek(0);
  const detail::BatchInfo& info = *loader.next().info;
  train::LoaderCheck(rank_).agree(info);
  const std::uint64_t samples = std::min<std::uint64_t>(batches * info.options.global_batch, info.dataset_size);
  choose_validation(options, fmt::format("{} of the set {:016x}", base::counted(samples, "sample"), info.fingerprint));
  loader.seek(0);
  validates_whole_set_ = batches == loader.batches_per_epoch();
  validation_ = [this, &loader, batches] {
    loader.seek(0);
    Evaluation result = score(loader, batches);
    loader.seek(0);  // So that what it reads ahead is of use.
    return result;
  };
}

void Trainer::Impl::validate_with(BatchSource source, const ValidationOptions& options) {
  const std::uint64_t batches = options.max_batches == 0 ? UINT64_MAX : options.max_batches;
  choose_validation(options, options.max_batches == 0 ? "the program's batches"
                                                      : fmt::format("{} of the program's batches", batches));
  validates_whole_set_ = options.max_batches == 0;
  validation_ = [this, source = std::move(source), batches] { return score(source, batches); };
}

Evaluation Trainer::Impl::validate() {
  if (!validation_) throw InputError("validate needs a validation set: call validate_with first");
  if (!history_.has(queue_.queued())) record(validation_());
  const Evaluation& result = history_.evaluations().back();
  if (validates_whole_set_) evaluation_ = result;
  if (std::isfinite(result.loss) && !history_.best_step())
    rank_.warnings.share({fmt::format("no weights are the best yet, since {} is not known", history_.criterion())});
  return result;
}

void Trainer::Impl::record(const Evaluation& result) {
  const bool is_best = history_.add(result);
  if (is_best) best_weights_.clear();
  if (checkpointer_) {
    checkpointer_->note(history_.save());
    if (validation_) checkpointer_->save_validated(saved_progress_, is_best);
  } else if (is_best && rank_.control.rank() == 0) {
    for (const NamedTensor& tensor : all_tensors()) best_weights_[tensor.name] = bytes_on_device(rank_.device, tensor);
  }
}

void Trainer::Impl::resume_validation(const nlohmann::json& saved) {
  if (!checkpointer_) return;
  best_weights_.clear();
  rank_.warnings.share(history_.restore(saved));
  std::string loss;
  if (const auto best = history_.best_step(); best && rank_.control.rank() == 0) {
    try {
      static_cast<void>(checkpointer_->open(*best));
    } catch (const InputError& error) {
      loss =
          fmt::format("the best weights are chosen afresh, since those of step {} are lost: {}", *best, error.what());
    }
  }
  loss = rank_.control.exchange("resuming", loss).front();
  if (!loss.empty()) {
    rank_.warnings.share({loss});
    history_.forget_best();
  }
  checkpointer_->note(history_.save());
  if (history_.is_due(queue_.queued())) validate();
}

std::vector<NamedTensor> Trainer::Impl::all_tensors() const {
  std::vector<NamedTensor> tensors = parameters_.all();
  for (NamedTensor& tensor : model_.state()) tensors.push_back(std::move(tensor));
  return tensors;
}

std::uint64_t Trainer::Impl::export_weights(const std::filesystem::path& folder) {
  require_prepared("export_weights");
  drain();
  const device::PhaseScope phase(rank_.device, train::kExporting);
  const std::uint64_t step = history_.best_step().value_or(queue_.queued());
  if (!rank_.failure_at_close.empty() && !history_.best_step())
    throw collectives::SharedFailure("nothing is exported, since " + rank_.failure_at_close, 1);
  if (head_replaced_ && step == 0)
    rank_.warnings.share({"the weights to export have a new head, which has not been trained"});
  std::string failure;
  try {
    if (rank_.control.rank() == 0) write_export(folder, step);
  } catch (const Error& error) {
    failure = error.what();
  }
  // All ranks throw, and so can still make their report together.
  failure = rank_.control.exchange("exporting", base::printable(failure)).front();
  if (!failure.empty()) throw collectives::SharedFailure(failure, 1);
  return step;
}

void Trainer::Impl::write_export(const std::filesystem::path& folder, std::uint64_t step) {
  if (std::error_code error; head_replaced_ && step == 0 && exists(folder / train::kModelFile, error))
    throw Error(fmt::format("the export in {} stays, since no step has been taken", folder.string()));
  std::optional<train::CheckpointStore::Loaded> checkpoint;
  train::TensorReader read = [this](const NamedTensor& tensor) { return best_weights_.at(tensor.name); };
  if (step == queue_.queued()) {
    read = [this](const NamedTensor& tensor) { return bytes_on_device(rank_.device, tensor); };
  } else if (best_weights_.empty() && checkpointer_) {
    read = reader_of(checkpoint.emplace(checkpointer_->open(step)));
  }
  train::write_export(folder, model_.weight_scheme(), data_.value_or(train::DataTraits()), all_tensors(), read);
}

TimedEvaluation evaluate(Context& context, Model& model, const Weights& weights, Loader& loader) {
  detail::Rank& rank = detail::Rank::of(context);
  const device::PhaseScope phase(rank.device, train::kEvaluation);
  const std::vector<train::Treatment> frozen(model.parameters().size(), {.frozen = true});
  train::agree_on(rank.control, "laying out the model",
                  train::model_facts(train::parameters_of(model, frozen, true), 0, DataType::kFloat32));
  train::Parameters parameters(rank, model, frozen, {}, 0);
  train::ModelRunner runner(rank, model, parameters, nullptr, {});
  train::skip_to_epoch_start(loader);
  base::Clock::time_point start;
  const auto load = [&](const detail::BatchInfo& info) {
    train::load_weights(rank, weights, model, parameters, train::DataTraits(info), true);
    start = base::Clock::now();
  };
  Evaluation result =
      train::Evaluator(rank, runner).score(loader, loader.batches_per_epoch(), {.at_first_batch = load});
  return {std::move(result), base::Seconds(base::Clock::now() - start).count()};
}

}  // namespace ringside
