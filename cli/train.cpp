#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <set>

#include <ringside/ringside.hpp>

#include "cli/commands.hpp"
#include "cli/status_line.hpp"
#include "cli/train_options.hpp"
#include "models/catalog.hpp"
#include "pipeline/open.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/overrides.hpp"
#include "platform/base/standard_streams.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/report/metrics_log.hpp"
#include "runtime/session/device_choice.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/watchdog/signal_trap.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "tools/data/check.hpp"

namespace ringside::cli {
namespace {

Optimizer optimizer_of(const TrainOptions& options) {
  const auto learning_rate = static_cast<float>(options.learning_rate);
  if (options.optimizer == "sgd")
    return Sgd{learning_rate, static_cast<float>(options.momentum),
               static_cast<float>(options.weight_decay.value_or(0))};
  return AdamW{.learning_rate = learning_rate,
               .weight_decay = static_cast<float>(options.weight_decay.value_or(AdamW{}.weight_decay))};
}

TrainerOptions trainer_options(const TrainOptions& options, std::uint64_t steps) {
  using Scaling = Schedule::Scaling;
  using Decay = Schedule::Decay;
  const std::uint64_t warmup = options.warmup_steps.value_or(0);
  return {.seed = options.seed.value_or(0),
          .bucket_bytes = options.bucket_bytes,
          .schedule = {.scaling = options.scale_rate == "linear" ? Scaling::kLinear
                                  : options.scale_rate == "sqrt" ? Scaling::kSquareRoot
                                                                 : Scaling::kNone,
                       .warmup_steps = warmup,
                       .decay = options.decay == "cosine" ? Decay::kCosine
                                : options.decay == "step" ? Decay::kStep
                                                          : Decay::kNone,
                       .decay_steps = options.decay_steps.value_or(steps > warmup ? steps - warmup : 1),
                       .decay_factor = options.decay_factor},
          .clip_norm = static_cast<float>(options.clip_norm),
          .accumulation = options.accumulation.value_or(1),
          .wire = base::parse_wire_type(options.wire),
          .skip_non_finite = options.non_finite == "skip",
          .log_folder = options.log,
          .trace_file = options.trace};
}

models::Choice choice_of(const std::string& word) {
  if (word == "auto") return models::Choice::kAuto;
  return word == "on" ? models::Choice::kOn : models::Choice::kOff;
}

models::Precision precision_of(const std::string& word) {
  if (word == "fp32") return models::Precision::kFloat32;
  return word == "tf32" ? models::Precision::kTf32 : models::Precision::kBfloat16;
}

models::ModelRequest model_request(const TrainOptions& options, const Dataset& data) {
  return {.name = options.model,
          .spec = pipeline::delivered_spec(data),
          .seed = options.seed.value_or(0),
          .precision = precision_of(options.precision),
          .replay = choice_of(options.replay),
          .fused = choice_of(options.fused)};
}

std::uint64_t total_steps(const TrainOptions& options, std::uint64_t steps_per_epoch) {
  constexpr std::uint64_t kEndless = UINT64_MAX;
  const std::uint64_t epochs = options.epochs.value_or(options.steps ? kEndless : TrainOptions::kDefaultEpochs);
  return std::min(options.steps.value_or(kEndless), std::min(epochs, kEndless / steps_per_epoch) * steps_per_epoch);
}

struct Data {
  std::shared_ptr<const pipeline::BuiltinDataset> training;
  /// Null if there is none, or if it is not to be scored.
  std::shared_ptr<const pipeline::BuiltinDataset> test;
};

/// Rank 0 also says what was read, and refuses outputs that clash with that or with each other.
Data open_data(const Context& context, const TrainOptions& options) {
  if (options.data == TrainOptions::kDefaultData && !std::filesystem::exists(options.data)) {
    throw InputError(
        fmt::format("{} is missing: install Debian's dataset-fashion-mnist, or pass --data", options.data));
  }
  pipeline::OpenData opened(options.data, options.reading.dataset());
  const bool evaluates = options.evaluate == "yes";
  Data data{opened.training(), evaluates ? opened.open_test() : nullptr};
  if (context.rank() != 0) return data;
  std::vector<base::NamedPath> inputs = pipeline::inputs_of(*data.training);
  std::vector<std::string> lines = pipeline::describe_data(*data.training, "data");
  if (data.test) {
    for (base::NamedPath& input : pipeline::inputs_of(*data.test)) inputs.push_back(std::move(input));
    for (std::string& line : pipeline::describe_data(*data.test, "test set")) lines.push_back(std::move(line));
  } else if (evaluates) {
    lines.push_back(
        fmt::format("no test set with labels lies beside {}, so accuracy is not measured: see --validation-data",
                    base::printable(options.data)));
  }
  for (const std::string& line : lines) base::print_message(line);
  inputs.insert(inputs.end(), {{"--fabric", options.fabric}, {"--validation-data", options.reading.validation_data}});
  // A test set that is not scored is the user's data all the same.
  std::error_code missing;
  if (!evaluates &&
      (std::filesystem::exists(options.save, missing) || std::filesystem::exists(options.trace, missing))) {
    for (const std::string& path : pipeline::paths_of_data(options.data, options.reading.dataset()))
      inputs.push_back({"the data in", path});
  }
  for (base::NamedPath& input : launcher::described_inputs()) inputs.push_back(std::move(input));
  base::check_outputs({{"--save", options.save},
                       {"--trace", options.trace},
                       {"--log", options.log, report::MetricsLog::entries()},
                       {"--checkpoint", options.checkpoint, train::CheckpointStore::entries()}},
                      inputs);
  return data;
}

std::unique_ptr<Model> model_for(Context& context, const TrainOptions& options, const pipeline::BuiltinDataset& data) {
  pipeline::require_several_classes(data);
  const bool classifies = !options.model.starts_with("gpt");
  if ((classifies || data.spec().target == pipeline::no_target()) && !data.origin.why_no_classes.empty() &&
      data.spec().input != data.spec().target)
    throw InputError(fmt::format("{} cannot be trained on this data: {}{}", options.model, data.origin.why_no_classes,
                                 classifies ? "" : "; for a row of tokens, pass --format tokens"));
  auto model = models::make_model(model_request(options, data), context);
  try {
    model->prepare(context.device(), pipeline::delivered_spec(data), 1);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", options.data, error.what()));
  }
  return model;
}

/// Whatever would stop the evaluation is to stop the run now, rather than after the training.
void check_test_set(const Context& context, const std::shared_ptr<const Dataset>& test, const LoaderOptions& loading) {
  StatusLine line(context.rank() == 0);
  try {
    data::read_once(context.device(), test, loading,
                    [&](std::size_t done) { line.show("checking the test set: {}/{}", done, test->size()); });
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "the test set cannot be used: {}. See --skip-damaged, --validation-data and --evaluate no", error.what()));
  }
}

void take_steps(const Context& context, Trainer& trainer, Loader& loader, bool tunes, std::uint64_t step,
                std::uint64_t steps) {
  StatusLine line(context.rank() == 0, 0);
  const auto epoch_of = [&](std::uint64_t number) { return (number - 1) / loader.batches_per_epoch() + 1; };
  std::set<std::size_t> tuned_sizes;
  for (; step < steps; ++step) {
    const Batch& batch = loader.next();
    if (tunes && tuned_sizes.insert(batch.global_size).second)
      line.show_now("step {}/{}  cuDNN is trying its algorithms on batches of {}", step + 1, steps, batch.global_size);
    trainer.step(batch);
    const Progress done = trainer.progress();
    if (done.steps == 0) continue;
    line.show("epoch {}/{}  step {}/{}  loss {:.4f}  {} samples/s", epoch_of(done.steps), epoch_of(steps), done.steps,
              steps, done.loss, base::significant(done.samples_per_second));
  }
}

void train(Context& context, const TrainOptions& options) {
  const Data data = open_data(context, options);
  LoaderOptions loading{.shard = context.shard(),
                        .global_batch = options.global_batch.value_or(TrainOptions::kDefaultGlobalBatch),
                        .seed = options.seed.value_or(0),
                        .drop_last = options.last_batch == "drop"};
  options.reading.apply(loading);
  const auto model = model_for(context, options, *data.training);
  loading.layout = model->input_layout();
  loading.vocabulary = model->vocabulary();
  LoaderOptions scoring = loading;
  scoring.shuffle = scoring.drop_last = false;
  const auto test_set = data.test ? data::refusing_non_finite(data.test) : nullptr;
  if (test_set) check_test_set(context, test_set, scoring);

  Loader loader(context.device(), data.training, loading);
  const std::uint64_t steps = total_steps(options, loader.batches_per_epoch());
  Trainer trainer(context, *model, optimizer_of(options), trainer_options(options, steps));
  const bool saves = !options.checkpoint.empty();
  CheckpointOptions saving{options.checkpoint, options.checkpoint_steps.value_or(0)};
  saving.every = base::Seconds(options.checkpoint_seconds.value_or(saving.every.count()));
  saving.keep = options.keep.value_or(saving.keep);
  std::optional<Loader> test_loader;
  try {
    const std::uint64_t first = saves ? trainer.resume(loader, saving) : 0;
    if (first > steps)
      detail::Rank::of(context).warnings.share(
          {fmt::format("the checkpoint is past step {}, so all results are those of step {}", steps, first)});
    take_steps(context, trainer, loader, model->execution().tunes, first, steps);
    if (saves) trainer.save();
    if (test_set) {
      StatusLine line(context.rank() == 0, 0);
      line.show("scoring {} of the test set", base::counted(test_set->size(), "sample"));
      const Evaluation result = trainer.evaluate(test_loader.emplace(context.device(), test_set, scoring));
      if (!std::isfinite(result.loss) && detail::Rank::of(context).failure_at_close.empty())
        detail::Rank::of(context).failure_at_close = "the model's outputs on the test set are not finite";
    }
  } catch (const Interrupted& interruption) {
    if (context.rank() == 0) base::print_message(interruption.what());
  }
  // While the loaders live: to end, they must wait for reads that nobody needs, and one of those may hang.
  const Report report = trainer.report();
  if (context.rank() != 0) return;
  base::write_results(
      {.files = {{options.save, to_json(report)}},
       .printed = options.json ? to_json(report) : to_text(report),
       .ending = base::ending_for(!detail::Rank::of(context).failure_at_close.empty(), report.samples != 0)});
}

}  // namespace

int train_command(const Arguments& arguments) {
  TrainOptions options;
  Command command("train", "Trains a model on every rank that mpirun started, or on one, and reports on the run.",
                  "mpirun -np 2 ringside train --epochs 3");
  options.add_to(command);
  options.add_outputs_to(command);
  if (!command.parse(arguments)) return 0;
  options.check();

  // A scheduler's warning may come during start-up. It then takes effect after the first step.
  std::optional<session::SignalTrap> early_trap;
  if (!options.checkpoint.empty()) early_trap.emplace(std::initializer_list<int>{SIGUSR1});
  block_signal(SIGUSR1, false);
  return run(0, nullptr, [&](Context& context) { train(context, options); },
             {.device = session::parse_device_choice(options.device),
              .timeout = std::chrono::duration<double>(options.timeout_seconds),
              .cores_per_rank = options.cores_per_rank.value_or(0),
              .rings = base::parse_ring_mode(options.rings),
              .check_rings = options.check_rings,
              .fabric = options.fabric});
}

}  // namespace ringside::cli
