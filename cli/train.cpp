#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <set>

#include <ringside/ringside.hpp>

#include "cli/commands.hpp"
#include "cli/status_line.hpp"
#include "cli/train_options.hpp"
#include "pipeline/open.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/standard_streams.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/report/metrics_log.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/watchdog/signal_trap.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "runtime/train/weights/export.hpp"
#include "tools/data/check.hpp"

namespace ringside::cli {
namespace {

TrainerOptions trainer_options(const TrainOptions& options, std::uint64_t steps, std::uint64_t steps_per_epoch) {
  TrainerOptions trainer = options.trainer;
  trainer.seed = options.data.loading.seed;
  trainer.schedule = options.recipe.schedule_for(steps, steps_per_epoch);
  trainer.groups = options.recipe.groups;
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

/// Rank 0 also says what was read.
Data open_data(const Context& context, const TrainOptions& options) {
  if (options.data.path == TrainOptions::kDefaultData && !std::filesystem::exists(options.data.path)) {
    throw InputError(
        fmt::format("{} is missing: install Debian's dataset-fashion-mnist, or pass --data", options.data.path));
  }
  DataOptions reading = options.data;
  pipeline::OpenData opened = reading.open(context);
  // The same classes in another order keep the labels that the head has learnt.
  if (const auto& weights = options.model.request.weights) reading.dataset.class_names = weights->class_names();
  const std::vector<std::string> sorted = opened.training()->origin.class_names;
  if (sorted != reading.dataset.class_names && std::ranges::is_permutation(sorted, reading.dataset.class_names))
    opened = reading.open(context);
  Data data{opened.training(), options.evaluate || options.validates() ? opened.open_test() : nullptr};
  if (options.validates() && !data.test) {
    throw InputError(
        fmt::format("--validate-every needs a test set, and none with labels lies beside {}: see --validation-data",
                    base::printable(options.data.path)));
  }
  if (context.rank() != 0 || options.quiet) return data;
  std::vector<std::string> lines = pipeline::describe_data(*data.training, "data");
  if (std::string line = options.model.preprocessing_line(options.data, *data.training); !line.empty())
    lines.push_back(std::move(line));
  if (data.test) {
    for (std::string& line : pipeline::describe_data(*data.test, "test set")) lines.push_back(std::move(line));
  } else if (options.evaluate) {
    lines.push_back(
        fmt::format("no test set with labels lies beside {}, so accuracy is not measured: see --validation-data",
                    base::printable(options.data.path)));
  }
  for (const std::string& line : lines) base::print_message(line);
  return data;
}

/// Refuses outputs that clash with what is read, or with each other.
void check_train_outputs(const TrainOptions& options, const Data& data, const WeightScheme& scheme) {
  std::vector<base::NamedPath> inputs = options.model.inputs();
  for (const auto& set : {data.training, data.test}) {
    if (!set) continue;
    for (base::NamedPath& input : pipeline::inputs_of(*set)) inputs.push_back(std::move(input));
  }
  inputs.insert(inputs.end(),
                {{"--fabric", options.context.fabric}, {"--validation-data", options.data.dataset.validation_data}});
  // A test set that is not scored is the user's data all the same.
  std::error_code missing;
  if (!options.evaluate && (!options.export_folder.empty() || std::filesystem::exists(options.save, missing) ||
                            std::filesystem::exists(options.trainer.trace_file, missing))) {
    for (const std::string& path : pipeline::paths_of_data(options.data.path, options.data.dataset))
      inputs.push_back({"the data in", path});
  }
  for (base::NamedPath& input : launcher::described_inputs()) inputs.push_back(std::move(input));
  std::vector<base::NamedPath> outputs{{"--save", options.save},
                                       {"--trace", options.trainer.trace_file},
                                       {"--log", options.trainer.log_folder, report::MetricsLog::entries()},
                                       {"--checkpoint", options.saving.folder, train::CheckpointStore::entries()}};
  if (!options.export_folder.empty()) {
    for (base::NamedPath& file : train::export_outputs(options.export_folder, scheme))
      outputs.push_back(std::move(file));
  }
  base::check_outputs(outputs, inputs);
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
  std::string validated;
  for (; step < steps && !trainer.should_stop(); ++step) {
    const Batch& batch = loader.next();
    if (tunes && tuned_sizes.insert(batch.global_size).second)
      line.show_now("step {}/{}  cuDNN is trying its algorithms on batches of {}", step + 1, steps, batch.global_size);
    trainer.step(batch);
    const Progress done = trainer.progress();
    if (done.steps == 0) continue;
    if (!trainer.evaluations().empty() && trainer.evaluations().back().step == step + 1) {
      validated = fmt::format("  validation at step {}: {}", step + 1, to_text(trainer.evaluations().back()));
      line.make_due();
    }
    line.show("epoch {}/{}  step {}/{}  loss {:.4f}  {} samples/s{}", epoch_of(done.steps), epoch_of(steps), done.steps,
              steps, done.loss, base::significant(done.samples_per_second), validated);
  }
}

/// A checkpoint wins over the weights. Returns the step to go on from.
std::uint64_t start(Context& context, const TrainOptions& options, Trainer& trainer, Loader& loader,
                    std::uint64_t steps) {
  const std::optional<Weights>& weights = options.model.request.weights;
  std::uint64_t first = 0;
  if (!options.saving.folder.empty()) {
    first = trainer.resume(loader, options.saving);
  } else if (weights || !options.export_folder.empty()) {
    trainer.prepare(loader);
  }
  if (weights) trainer.load_weights(*weights);
  if (first > steps)
    detail::Rank::of(context).warnings.share(
        {fmt::format("the checkpoint is past step {}, so all results are those of step {}", steps, first)});
  return first;
}

/// The report's own accuracy is of the last weights, on the whole test set.
void score_at_end(Context& context, const TrainOptions& options, Trainer& trainer, Loader& test_loader,
                  std::size_t samples) {
  StatusLine line(context.rank() == 0, 0);
  line.show("scoring {} of the test set", base::counted(samples, "sample"));
  Evaluation result;
  if (options.validates()) result = trainer.validate();
  if (!options.validates() || options.validation.max_batches != 0) result = trainer.evaluate(test_loader);
  if (!std::isfinite(result.loss) && detail::Rank::of(context).failure_at_close.empty())
    detail::Rank::of(context).failure_at_close = "the model's outputs on the test set are not finite";
}

/// A failure here must not cost the report, so it only makes the job fail in the end.
void export_weights(Context& context, Trainer& trainer, const std::string& folder) {
  try {
    const std::uint64_t step = trainer.export_weights(folder);
    if (context.rank() == 0)
      base::print_message(fmt::format("exported the weights of step {} to {}", step, base::printable(folder)));
  } catch (const collectives::SharedFailure& failure) {
    detail::Rank::of(context).failure_at_close = failure.what();
  }
}

void train_on_rank(Context& context, TrainOptions& options) {
  detail::Rank::of(context).is_command = true;
  options.model.open(options.data);
  const Data data = open_data(context, options);
  const auto model = options.model.make(context, options.data, *data.training);
  if (context.rank() == 0) check_train_outputs(options, data, model->weight_scheme());
  LoaderOptions loading = options.data.loading;
  loading.shard = context.shard();
  loading.layout = model->input_layout();
  loading.vocabulary = model->vocabulary();
  LoaderOptions scoring = loading;
  scoring.drop_last = false;
  // A set in order may start with only one class.
  scoring.shuffle =
      options.validation.max_batches != 0 || (data.test && DataOptions::scores_shuffled(context, *data.test));
  scoring.shuffle_block = 0;
  const auto test_set = data.test ? data::refusing_non_finite(data.test) : nullptr;
  if (test_set) check_test_set(context, test_set, scoring);

  Loader loader(context.device(), data.training, loading);
  std::optional<Loader> test_loader;
  const auto open_test_loader = [&]() -> Loader& {
    return test_loader ? *test_loader : test_loader.emplace(context.device(), test_set, scoring);
  };
  const std::uint64_t steps = total_steps(options, loader.batches_per_epoch());
  Trainer trainer(context, *model, options.recipe.optimizer(),
                  trainer_options(options, steps, loader.batches_per_epoch()));
  if (options.validate_every_epoch) options.validation.every_steps = loader.batches_per_epoch();
  if (options.validates()) trainer.validate_with(open_test_loader(), options.validation);
  const bool saves = !options.saving.folder.empty();
  try {
    take_steps(context, trainer, loader, model->execution().tunes, start(context, options, trainer, loader, steps),
               steps);
    if (saves) trainer.save();
    if (test_set && options.evaluate) score_at_end(context, options, trainer, open_test_loader(), test_set->size());
    if (saves && options.validates()) trainer.save();  // The checkpoint has yet to get the last result.
    if (!options.export_folder.empty()) export_weights(context, trainer, options.export_folder);
  } catch (const Interrupted& interruption) {
    if (context.rank() == 0) base::print_message(interruption.what());
  }
  // While the loaders live: to end, they must wait for reads that nobody needs, and one of those may hang.
  Report report = trainer.report();
  report.model = options.model.request.name;
  report.stopped_early = report.stopped_early && report.steps < steps;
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
