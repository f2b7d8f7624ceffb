#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include <ringside/ringside.hpp>

#include "cli/commands.hpp"
#include "cli/status_line.hpp"
#include "cli/train_options.hpp"
#include "models/catalog.hpp"
#include "pipeline/builtin_dataset.hpp"
#include "platform/topology/output_file.hpp"
#include "platform/topology/text.hpp"
#include "runtime/device_choice.hpp"
#include "runtime/launcher/overrides.hpp"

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
          .wire = parse_wire_type(options.wire),
          .skip_non_finite = options.non_finite == "skip",
          .log_folder = options.log,
          .trace_file = options.trace};
}

Choice choice_of(const std::string& word) {
  if (word == "auto") return Choice::kAuto;
  return word == "on" ? Choice::kOn : Choice::kOff;
}

Precision precision_of(const std::string& word) {
  if (word == "fp32") return Precision::kFloat32;
  return word == "tf32" ? Precision::kTf32 : Precision::kBfloat16;
}

ModelRequest model_request(const TrainOptions& options, const Dataset& data) {
  return {.name = options.model,
          .spec = delivered_spec(data),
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

/// Refuses data that the model cannot take now, rather than after the training.
void check_fit(Model& model, Device& device, const Dataset& data, const std::string& name) {
  try {
    model.prepare(device, delivered_spec(data), 1);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", name, error.what()));
  }
}

Report train(Context& context, const TrainOptions& options) {
  if (options.data == TrainOptions::kDefaultData && !std::filesystem::exists(options.data)) {
    throw InputError(
        fmt::format("{} is missing: install Debian's dataset-fashion-mnist, or pass --data", options.data));
  }
  const bool evaluates = options.evaluate == "yes";
  const auto training_set = open_dataset(options.data, options.reading.dataset());
  const auto test_set = evaluates ? open_test_dataset(options.data, options.reading.dataset()) : nullptr;
  LoaderOptions loading{.shard = context.shard(),
                        .global_batch = options.global_batch.value_or(TrainOptions::kDefaultGlobalBatch),
                        .seed = options.seed.value_or(0),
                        .drop_last = options.last_batch == "drop"};
  options.reading.apply(loading);
  const auto model = make_model(model_request(options, *training_set), context);
  loading.layout = model->input_layout();
  check_fit(*model, context.device(), *training_set, options.data);
  if (test_set) check_fit(*model, context.device(), *test_set, "the test set of " + options.data);

  Loader loader(context.device(), training_set, loading);
  const std::uint64_t steps = total_steps(options, loader.batches_per_epoch());
  Trainer trainer(context, *model, optimizer_of(options), trainer_options(options, steps));
  const bool saves = !options.checkpoint.empty();
  std::uint64_t step = saves ? trainer.resume(loader, {options.checkpoint, options.checkpoint_steps.value_or(0),
                                                       std::chrono::duration<double>(options.checkpoint_seconds),
                                                       options.keep.value_or(CheckpointOptions{}.keep)})
                             : 0;
  try {
    StatusLine line(context.rank() == 0, 0);
    const auto epoch_of = [&](std::uint64_t number) { return (number - 1) / loader.batches_per_epoch() + 1; };
    const bool tunes = model->execution().tunes;
    std::set<std::size_t> tuned_sizes;
    for (; step < steps; ++step) {
      const Batch& batch = loader.next();
      if (tunes && tuned_sizes.insert(batch.global_size).second)
        line.show_now("step {}/{}  cuDNN is trying its algorithms on batches of {}", step + 1, steps,
                      batch.global_size);
      trainer.step(batch);
      const Progress done = trainer.progress();
      if (done.steps == 0) continue;
      line.show("epoch {}/{}  step {}/{}  loss {:.4f}  {} samples/s", epoch_of(done.steps), epoch_of(steps), done.steps,
                steps, done.loss, significant(done.samples_per_second));
    }
  } catch (const Interrupted& interruption) {
    if (context.rank() == 0) fmt::print(stderr, "ringside: {}\n", interruption.what());
    return trainer.report();
  }
  if (saves) trainer.save();
  if (test_set) {
    loading.shuffle = loading.drop_last = false;
    Loader test_loader(context.device(), test_set, loading);
    StatusLine line(context.rank() == 0, 0);
    line.show("scoring {} of the test set", counted(test_set->size(), "sample"));
    trainer.evaluate(test_loader);
  } else if (evaluates && context.rank() == 0) {
    fmt::print(stderr, "ringside: no test set lies beside {}, so accuracy is not measured\n", options.data);
  }
  return trainer.report();
}

bool ranks_agree(const Report& report) {
  return std::all_of(report.ranks.begin(), report.ranks.end(),
                     [&](const RankReport& rank) { return rank.weights_digest == report.weights_digest; });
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

  bool sound = false;
  const auto body = [&](Context& context) {
    const bool saves = context.rank() == 0 && !options.save.empty();
    if (saves) require_writable(options.save);
    const Report report = train(context, options);
    sound = ranks_agree(report);
    if (context.rank() == 0) fmt::print("{}", options.json ? to_json(report) : to_text(report));
    std::fflush(stdout);
    if (saves) write_file(options.save, to_json(report));
  };
  const int status = run(0, nullptr, body,
                         {.device = parse_device_choice(options.device),
                          .timeout = std::chrono::duration<double>(options.timeout_seconds),
                          .cores_per_rank = options.cores_per_rank.value_or(0),
                          .rings = parse_ring_mode(options.rings),
                          .check_rings = options.check_rings,
                          .fabric = options.fabric});
  return status == 0 && !sound ? 1 : status;
}

}  // namespace ringside::cli
