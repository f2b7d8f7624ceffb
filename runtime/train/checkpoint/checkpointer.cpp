#include "runtime/train/checkpoint/checkpointer.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/device/backend.hpp"
#include "platform/device/transfer.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/safetensors.hpp"
#include "runtime/session/agreement.hpp"
#include "runtime/train/facts.hpp"
#include "runtime/train/phases.hpp"

namespace ringside::train {
namespace {

using nlohmann::json;

/// The saved tensor for each wanted one. Throws if the two sets differ.
std::vector<NamedTensor> match(const std::vector<NamedTensor>& wanted, const std::vector<NamedTensor>& saved,
                               const std::string& refusal) {
  std::map<std::string, NamedTensor> by_name;
  for (const NamedTensor& tensor : saved) by_name[tensor.name] = tensor;
  std::vector<NamedTensor> matches;
  for (const NamedTensor& tensor : wanted) {
    const auto found = by_name.extract(tensor.name);
    if (!found) {
      throw InputError(fmt::format("{}: it has no {}{}", refusal, tensor.name,
                                   by_name.empty() ? "" : ", but has " + base::excerpt(by_name.begin()->first)));
    }
    if (found.mapped().spec != tensor.spec) {
      throw InputError(fmt::format("{}: its {} is {}, and this run's is {}", refusal, tensor.name,
                                   storage::describe(found.mapped().spec), storage::describe(tensor.spec)));
    }
    matches.push_back(found.mapped());
  }
  if (!by_name.empty())
    throw InputError(
        fmt::format("{}: it has {}, which this run lacks", refusal, base::excerpt(by_name.begin()->first)));
  return matches;
}

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

SavedTensors saved_tensors(Model& model, const Parameters& parameters, const OptimizerStep& optimizer) {
  const std::vector<NamedTensor> state = model.state();
  SavedTensors tensors{.weights = parameters.trained(),
                       .scalars = optimizer.scalars(),
                       .steps_missed = optimizer.steps_missed(),
                       .parameters = parameters.trained().size(),
                       .has_state = !state.empty(),
                       .companions = model.weight_scheme().companions};
  for (std::size_t index = 0; index < parameters.all().size(); ++index) {
    if (!parameters.trained_number(index)) tensors.weights.push_back(parameters.at(index));
  }
  tensors.weights.insert(tensors.weights.end(), state.begin(), state.end());
  for (const auto& [name, flat] : optimizer.state()) {
    for (const NamedTensor& parameter : parameters.trained()) {
      const std::ptrdiff_t offset = static_cast<float*>(parameter.data) - parameters.flat();
      tensors.optimizer.push_back({parameter.name + '.' + name, parameter.spec, flat + offset});
    }
  }
  tensors.optimizer.push_back({"steps_applied", {DataType::kUint64}, &optimizer.scalars()->applied});
  tensors.optimizer.push_back({"last_loss_sum", {DataType::kFloat32}, &optimizer.scalars()->loss});
  return tensors;
}

Checkpointer::Checkpointer(detail::Rank& rank, const CheckpointOptions& options, SavedTensors tensors,
                           const detail::BatchInfo& data, json settings, Metrics model_settings)
    : rank_(rank),
      options_(options),
      files_{File{CheckpointStore::kWeightsFile, std::move(tensors.weights)},
             File{"optimizer.safetensors", std::move(tensors.optimizer)}},
      scalars_(tensors.scalars),
      steps_missed_(tensors.steps_missed),
      parameters_(tensors.parameters),
      has_state_(tensors.has_state),
      companions_(std::move(tensors.companions)),
      data_(data_record(data)),
      settings_(std::move(settings)),
      model_settings_(std::move(model_settings)),
      trap_({SIGTERM, SIGUSR1}) {
  settings_.update(json(model_settings_));
  if (options.folder.empty() || options.keep < 1)
    throw InputError("checkpoints need a folder, and at least one must be kept");
  if (rank.control.rank() == 0) {
    store_.emplace(options.folder, options.keep);
    scalars_copy_ = rank.device.allocate_pinned(sizeof *scalars_ + parameters_ * sizeof *steps_missed_).buffer;
    for (File& file : files_) {
      std::size_t bytes = 0;
      for (const NamedTensor& tensor : file.tensors) bytes += tensor.spec.bytes();
      file.header = storage::safetensors_header(file.tensors);
      file.snapshot = rank.device.allocate_pinned(bytes).buffer;
    }
  }
  rank.activity.defers_signals = true;
}

Checkpointer::~Checkpointer() {
  const bool unreported = failure_.empty();
  reap(true);
  if (unreported && !failure_.empty()) rank_.log.warning(failure_);
  try {
    if (store_ && failure_.empty() && std::uncaught_exceptions() == 0 && rank_.failure_at_close.empty())
      store_->end_well();
  } catch (const std::exception& error) {
    rank_.log.warning(fmt::format("old checkpoints were not removed: {}", error.what()));
  }
  forget_signal();
  rank_.activity.defers_signals = false;
}

json Checkpointer::load(std::vector<std::string>& warnings) {
  auto loaded = store_ ? store_->newest(warnings) : std::nullopt;
  if (!loaded) return {};
  const std::string name = "the checkpoint " + loaded->folder.string();
  json& state = loaded->state;
  // Earlier checkpoints lack the settings that did not exist yet.
  json& their_settings = state.at("settings");
  their_settings.emplace("groups", describe_groups({}));
  their_settings.emplace("rate_floor", 0);
  for (const auto& [key, value] : model_settings_) their_settings.emplace(key, 0);
  const char* other_optimizer = their_settings.at("optimizer") == settings_["optimizer"]
                                    ? " froze other parameters, so it can serve only as --weights"
                                    : " is of another optimizer";
  std::vector<std::vector<NamedTensor>> saved;
  try {
    for (const File& file : files_) {
      saved.push_back(match(file.tensors, storage::read_safetensors(storage::view_of(loaded->files[file.name])),
                            name + (saved.empty() ? " is of another model" : other_optimizer)));
    }
    require_same_data(name, data_, state);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}. To start another run, name a new folder for its checkpoints", error.what()));
  }
  std::string note;
  for (const std::string& key : session::differing_facts(settings_, state.at("settings"), label_of)) {
    // Other ranks change only the rounding, unless the model keeps statistics of its own share.
    if (key == "ranks" && !has_state_) {
      note = "; " + difference(key, state.at("settings"), settings_);
    } else {
      warnings.push_back(fmt::format("since {}, {}", name, difference(key, state.at("settings"), settings_)));
    }
  }
  if (settings_["scale_rate"] != "none" && state.at("rate_ranks") != settings_["ranks"])
    note += fmt::format("; the learning rate stays scaled for {}", base::counted(state.at("rate_ranks"), "rank"));
  if (state.at("healthy") == false)
    warnings.push_back(name +
                       " was saved while training seemed to diverge: to go back to an earlier one, move it away");
  for (std::size_t file = 0; file < files_.size(); ++file) {
    for (std::size_t index = 0; const NamedTensor& tensor : saved[file])
      device::upload(rank_.device, files_.at(file).tensors[index++].data,
                     {static_cast<const std::byte*>(tensor.data), tensor.spec.bytes()});
  }
  rank_.log.info(fmt::format("resuming from {}{}", loaded->folder.string(), note));
  json missed = json::array();
  for (std::size_t index = 0; index < parameters_; ++index)
    missed.push_back(state.at("steps_missed").value(files_[0].tensors[index].name, std::uint64_t{0}));
  const json validation{{"evaluations", state.value("evaluations", json::array())},
                        {"contests", state.value("contests", json::object())}};
  return {state.at("step"),        state.at("loader_position"),
          state.at("last_batch"),  state.at("rate_ranks"),
          state.at("last_weight"), missed,
          state.at("healthy"),     validation};
}

std::optional<Restored> Checkpointer::restore() {
  std::vector<std::string> warnings;
  const json found = rank_.control.exchange("resuming", load(warnings)).front();
  rank_.warnings.share(warnings);
  if (found.is_null()) return std::nullopt;
  for (const File& file : files_) broadcast_tensors(rank_, file.tensors);
  saved_step_ = found[0];
  return Restored{{found[0], found[1], found[2], found[3]}, found[4], found[5], found[6], found[7]};
}

json Checkpointer::read_snapshot() const {
  const kernels::StepScalars& scalars = *scalars_copy_.data<kernels::StepScalars>();
  const auto* missed = reinterpret_cast<const std::uint64_t*>(&scalars + 1);
  json facts{{"last_weight", std::isfinite(scalars.weight) ? scalars.weight : 0}, {"steps_missed", json::object()}};
  std::size_t floats = 0;
  for (std::size_t index = 0; index < parameters_; ++index) {
    floats += files_[0].tensors[index].spec.elements();
    if (missed[index] != 0) facts["steps_missed"][files_[0].tensors[index].name] = missed[index];
  }
  constexpr float kDivergedWeight = 1e6F;
  const float* weights = files_[0].snapshot.data<float>();
  facts["healthy"] = scalars.gradient_scale >= 0 && std::all_of(weights, weights + floats, [](float value) {
                       return std::abs(value) < kDivergedWeight;
                     });
  return facts;
}

bool Checkpointer::start(const SavedProgress& progress, bool in_background) {
  if (!store_ || !failure_.empty() || saved_step_ == progress.step) return false;
  saved_step_ = progress.step;
  saved_at_ = base::Clock::now();
  // On the compute stream, so that the next optimizer step cannot tear the copy.
  Stream& stream = rank_.device.compute();
  CheckpointStore::Files contents;
  for (const File& file : files_) {
    for (std::byte* to = file.snapshot.data(); const NamedTensor& tensor : file.tensors) {
      stream.copy(to, tensor.data, tensor.spec.bytes());
      to += tensor.spec.bytes();
    }
    contents[file.name] = {file.header, storage::view_of(file.snapshot)};
  }
  for (const auto& [name, content] : companions_)
    contents[std::string(CheckpointStore::kCompanionPrefix) + name] = {content};
  stream.copy(scalars_copy_.data(), scalars_, sizeof *scalars_);
  stream.copy(scalars_copy_.data() + sizeof *scalars_, steps_missed_, parameters_ * sizeof *steps_missed_);
  json state{
      {"step", progress.step},         {"loader_position", progress.position}, {"last_batch", progress.last_batch},
      {"ranks", rank_.control.size()}, {"rate_ranks", progress.rate_ranks},    {"settings", settings_}};
  state.update(data_);
  state.update(notes_);
  writing_ = std::async(std::launch::async, [this, progress, in_background, contents, state = std::move(state),
                                             copied = stream.record()]() mutable {
    pthread_setname_np(pthread_self(), "checkpoint");
    copied.synchronize();
    state.update(read_snapshot());
    store_->write(progress.step, state, contents);
    if (in_background) background_cpu_seconds_ += thread_cpu_seconds();
  });
  return true;
}

bool Checkpointer::reap(bool wait) {
  if (!writing_.valid()) return true;
  if (!wait && writing_.wait_for(base::Seconds(0)) != std::future_status::ready) return false;
  try {
    writing_.get();
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  return true;
}

bool Checkpointer::save_if_due(const SavedProgress& progress) {
  const bool by_steps = options_.every_steps != 0 &&
                        progress.step / options_.every_steps > saved_step_.value_or(0) / options_.every_steps;
  const bool by_time = options_.every.count() > 0 && base::Clock::now() - saved_at_ > options_.every;
  if (by_steps && store_) {
    const device::PhaseScope phase(rank_.device, kCheckpointing);
    reap(true);
  }
  return (by_steps || by_time) && reap(false) && start(progress, true);
}

void Checkpointer::save_now(const SavedProgress& progress) {
  const device::PhaseScope phase(rank_.device, kCheckpointing);
  reap(true);
  start(progress, false);
  reap(true);
  share_stop_requests();
}

void Checkpointer::save_validated(const SavedProgress& progress, bool is_best) {
  const bool is_saved = saved_step_ == progress.step;
  if (!store_ || (!is_saved && !is_best)) return;
  const device::PhaseScope phase(rank_.device, kCheckpointing);
  reap(true);
  if (!is_saved) {
    start(progress, true);
  } else if (failure_.empty()) {
    writing_ = std::async(std::launch::async, [this, notes = notes_] { store_->amend(notes); });
  }
}

CheckpointStore::Loaded Checkpointer::open(std::uint64_t step) {
  reap(true);
  if (!failure_.empty() || !store_) throw Error(failure_);
  return store_->open(step);
}

bool Checkpointer::stop_requested() {
  reap(false);
  return !failure_.empty() || session::SignalTrap::caught() != 0;
}

std::string Checkpointer::share_stop_requests() {
  const auto all = rank_.control.exchange("checkpointing", {failure_, session::SignalTrap::caught()});
  const std::string failure = all[0][0];
  if (!failure.empty()) throw collectives::SharedFailure(fmt::format("{}: {}", rank_.control.describe(0), failure), 1);
  const auto caught = std::find_if(all.begin(), all.end(), [](const json& request) { return request[1] != 0; });
  if (caught == all.end()) return "";
  return fmt::format("{} got {}", rank_.control.describe(static_cast<int>(caught - all.begin())),
                     (*caught)[1] == SIGTERM ? "SIGTERM" : "SIGUSR1");
}

void Checkpointer::forget_signal() { session::SignalTrap::forget(); }

}  // namespace ringside::train
