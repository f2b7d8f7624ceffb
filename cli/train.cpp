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
#include "platform/base/standard_streams.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/report/metrics_log.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/watchdog/signal_trap.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "tools/data/check.hpp"

namespace ringside::cli {
namespace {

Optimizer optimizer_of(const TrainOptions& options) {
  if (options.use_sgd) return Sgd{options.learning_rate, options.momentum, options.weight_decay.value_or(0)};
  return AdamW{.learning_rate = options.learning_rate,
               .weight_decay = options.weight_decay.value_or(AdamW{}.weight_decay)};
}

TrainerOptions trainer_options(const TrainOptions& options, std::uint64_t steps) {
  TrainerOptions trainer = options.trainer;
  trainer.seed = options.data.loading.seed;
  Schedule& schedule = trainer.schedule;
  if (schedule.decay_steps == 0)
    schedule.decay_steps = steps > schedule.warmup_steps ? steps - schedule.warmup_steps : 1;
  return trainer;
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
  if (options.data.path == TrainOptions::kDefaultData && !std::filesystem::exists(options.data.path)) {
    throw InputError(
        fmt::format("{} is missing: install Debian's dataset-fashion-mnist, or pass --data", options.data.path));
  }
  pipeline::OpenData opened(options.data.path, options.data.dataset);
  Data data{opened.training(), options.evaluate ? opened.open_test() : nullptr};
  if (context.rank() != 0) return data;
  std::vector<base::NamedPath> inputs = pipeline::inputs_of(*data.training);
  std::vector<std::string> lines = pipeline::describe_data(*data.training, "data");
  if (data.test) {
    for (base::NamedPath& input : pipeline::inputs_of(*data.test)) inputs.push_back(std::move(input));
    for (std::string& line : pipeline::describe_data(*data.test, "test set")) lines.push_back(std::move(line));
  } else if (options.evaluate) {
    lines.push_back(
        fmt::format("no test set with labels lies beside {}, so accuracy is not measured: see --validation-data",
                    base::printable(options.data.path)));
  }
  for (const std::string& line : lines) base::print_message(line);
  inputs.insert(inputs.end(),
                {{"--fabric", options.context.fabric}, {"--validation-data", options.data.dataset.validation_data}});
  // A test set that is not scored is the user's data all the same.
  std::error_code missing;
  if (!options.evaluate && (std::filesystem::exists(options.save, missing) ||
                            std::filesystem::exists(options.trainer.trace_file, missing))) {
    for (const std::string& path : pipeline::paths_of_data(options.data.path, options.data.dataset))
      inputs.push_back({"the data in", path});
  }
  for (base::NamedPath& input : launcher::described_inputs()) inputs.push_back(std::move(input));
  base::check_outputs({{"--save", options.save},
                       {"--trace", options.trainer.trace_file},
                       {"--log", options.trainer.log_folder, report::MetricsLog::entries()},
                       {"--checkpoint", options.saving.folder, train::CheckpointStore::entries()}},
                      inputs);
  return data;
}

std::unique_ptr<Model> model_for(Context& context, const TrainOptions& options, const pipeline::BuiltinDataset& data) {
  pipeline::require_several_classes(data);
  const bool classifies = !options.model.name.starts_with("gpt");
  if ((classifies || data.spec().target == pipeline::no_target()) && !data.origin.why_no_classes.empty() &&
      data.spec().input != data.spec().target)
    throw InputError(fmt::format("{} cannot be trained on this data: {}{}", options.model.name,
                                 data.origin.why_no_classes,
                                 classifies ? "" : "; for a row of tokens, pass --format tokens"));
  models::ModelRequest request = options.model;
  request.spec = pipeline::delivered_spec(data);
  request.seed = options.data.loading.seed;
  auto model = models::make_model(request, context);
  try {
    model->prepare(context.device(), request.spec, 1);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", options.data.path, error.what()));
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

void train_on_rank(Context& context, const TrainOptions& options) {
  const Data data = open_data(context, options);
  LoaderOptions loading = options.data.loading;
  loading.shard = context.shard();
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
  const bool saves = !options.saving.folder.empty();
  std::optional<Loader> test_loader;
  try {
    const std::uint64_t first = saves ? trainer.resume(loader, options.saving) : 0;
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
  Report report = trainer.report();
  report.model = options.model.name;
  if (context.rank() != 0) return;
  base::write_results(
      {.files = {{options.save, to_json(report)}},
       .printed = options.as_json ? to_json(report) : to_text(report),
       .ending = base::ending_for(!detail::Rank::of(context).failure_at_close.empty(), report.samples != 0)});
}

int run_training(TrainOptions& options) {
  options.check();
  // A scheduler's warning may come during start-up. It then takes effect after the first step.
  std::optional<session::SignalTrap> early_trap;
  if (!options.saving.folder.empty()) early_trap.emplace(std::initializer_list<int>{SIGUSR1});
  block_signal(SIGUSR1, false);
  return run(
      0, nullptr, [&](Context& context) { train_on_rank(context, options); }, options.context);
}

}  // namespace

void add_train(CLI::App& root) {
  CLI::App& app =
      add_command(root, "train", "Train a model on every rank that mpirun started, or on one, and report on the run",
                  "mpirun -np 2 ringside train --epochs 3");
  on_run(app, run_training).add_to(app);
}

}  // namespace ringside::cli
