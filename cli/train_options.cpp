#include "cli/train_options.hpp"

#include "cli/context_options.hpp"
#include "models/catalog.hpp"
#include "platform/base/data_types.hpp"
#include "platform/storage/path.hpp"

namespace ringside::cli {

void TrainOptions::add_to(CLI::App& app) {
  const Choices<Choice> fast_path{{"auto", Choice::kAuto}, {"on", Choice::kOn}, {"off", Choice::kOff}};
  app.option_defaults()->group("Data");
  add_text(app, "--data", "PATH", data.path, kDataHelp);
  data.add_to(app);

  app.option_defaults()->group("Training");
  model.add_to(app);
  add_choice(app, "--replay", fast_path, model.request.replay,
             "Whether a network's passes are replayed as CUDA graphs");
  add_choice(app, "--fused", fast_path, model.request.fused, "Whether a network runs fused layers, in bf16 on a GPU");
  add_integer(app, "--global-batch", 1, data.loading.global_batch, "Samples in a step, over all ranks");
  add_choice(app, "--last-batch", {{"keep", false}, {"drop", true}}, data.loading.drop_last,
             "What becomes of an epoch's last batch if it is short");
  add_integer(app, "--accumulate", 1, trainer.accumulation, "Run each rank's share of a batch in N parts");
  add_integer(app, "--epochs", 1, epochs, "Stop after N epochs (default: 3, unless --steps is given)");
  add_integer(app, "--steps", 0, steps, "Stop after N steps, counted from the start of training");
  add_integer(app, "--seed", 0, data.loading.seed, "For the first weights and the order of samples");
  add_quantity(app, "--label-smoothing", kNumber, model.request.label_smoothing,
               "The share of a label's probability that is spread over all classes");
  add_quantity(app, "--dropout", kNumber, model.request.dropout,
               "GPT-2's (default: as its weights' config.json says, or 0)");

  app.option_defaults()->group("Validation");
  add_choice(app, "--evaluate", {{"yes", true}, {"no", false}}, evaluate, "Whether to score the test set at the end");
  const auto read_interval = [this](const std::string& text) {
    validate_every_epoch = text == "epoch";
    validation.every_steps = base::parse_integer<std::uint64_t>(text).value_or(0);
    return validates();
  };
  CLI::Option* every = add_checked(app, "--validate-every", "N",
                                   "Also score it every N steps, or each 'epoch', and keep the best weights",
                                   "a number of steps, 1 or more, or 'epoch'", read_interval);
  add_integer(app, "--validate-batches", 1, validation.max_batches, "Validate on only N batches, the same each time")
      ->needs(every);
  add_text(app, "--best-by", "METRIC", validation.metric, "loss, accuracy, top5_accuracy or perplexity")->needs(every);
  add_integer(app, "--patience", 1, validation.patience, "Stop after N validations in a row that are not the best")
      ->needs(every);

  app.option_defaults()->group("Optimizer");
  recipe.add_to(app);
  add_quantity(app, "--clip-norm", kNumber, trainer.clip_norm, "The most that the gradient's global norm may be, or 0");
  add_choice(app, "--non-finite", {{"stop", false}, {"skip", true}}, trainer.skip_non_finite,
             "What all ranks do when a gradient is not finite");

  app.option_defaults()->group("Ranks");
  Choices<DataType> wire_types;
  for (const DataType type : {DataType::kFloat32, DataType::kBfloat16, DataType::kFloat16})
    wire_types.emplace_back(base::names_of(type).brief, type);
  add_device_option(app, context);
  add_integer(app, "--cores-per-rank", 1, context.cores_per_rank,
              "The most cores that a rank takes (default: its full share)");
  add_ring_options(app, context);
  add_choice(app, "--wire", wire_types, trainer.wire, "What gradients travel as");
  add_quantity(app, "--bucket-size,--bucket-bytes", kBufferSize, trainer.bucket_bytes,
               "The largest bucket of gradients");
  add_quantity(app, "--timeout", kTimeout, context.timeout, "Seconds that a rank waits for another, or for a batch");

  app.option_defaults()->group("Output");
  app.add_flag("--json", as_json, "Print the result as JSON");
  app.add_flag("--quiet", quiet, "Do not describe the data at the start");
  CLI::Option* folder =
      add_text(app, "--checkpoint", "DIR", saving.folder,
               "Resume from here if possible, and save here: as it runs, at the end, and on SIGTERM or SIGUSR1");
  add_integer(app, "--checkpoint-steps", 1, saving.every_steps, "Also save every N steps")->needs(folder);
  add_quantity(app, "--checkpoint-seconds", kNumber, saving.every, "Save this often, or 0")->needs(folder);
  add_integer(app, "--keep", 1, saving.keep, "Checkpoints to keep")->needs(folder);
  add_text(app, "--export", "DIR", export_folder,
           "Write the best weights here, or without validation the last, for other tools");
  add_text(app, "--log", "DIR", trainer.log_folder,
           "Append each step's metrics here, as JSON Lines and for TensorBoard");
  add_text(app, "--save", "FILE", save, "Also write the result here, as JSON");
  add_text(app, "--trace", "FILE", trainer.trace_file, "Write a timeline of all ranks, for Perfetto");
}

void TrainOptions::check() const {
  // Now, since `scale` would put a secret in one on the command lines of its runs.
  for (const std::string& path : {data.path, data.dataset.validation_data.native(), model.weights})
    storage::check_url(path);
  recipe.check();
  const ModelRequest& request = model.request;
  if (request.name == "mlp" || (request.name.empty() && model.weights.empty())) models::require_mlp_can(request);
  if (request.fused == Choice::kOn && request.precision != Precision::kBfloat16)
    throw InputError("--fused on needs --precision bf16");
}

}  // namespace ringside::cli
