#include "cli/train_options.hpp"

#include "cli/context_options.hpp"
#include "platform/base/data_types.hpp"

namespace ringside::cli {

using models::Choice;
using models::Precision;
using Decay = Schedule::Decay;
using Scaling = Schedule::Scaling;

void TrainOptions::add_to(CLI::App& app) {
  const Choices<Choice> fast_path{{"auto", Choice::kAuto}, {"on", Choice::kOn}, {"off", Choice::kOff}};
  Schedule& schedule = trainer.schedule;
  app.option_defaults()->group("Data");
  add_text(app, "--data", "PATH", data.path, kDataHelp);
  data.add_to(app);

  app.option_defaults()->group("Training");
  add_choice(app, "--model", choices_of(models::kModelNames), model.name,
             "Sized for the data; all but mlp run on LibTorch");
  add_choice(app, "--precision",
             {{"fp32", Precision::kFloat32}, {"tf32", Precision::kTf32}, {"bf16", Precision::kBfloat16}},
             model.precision, "tf32 lets a GPU's tensor cores round products' inputs; bf16 is mixed precision");
  add_choice(app, "--replay", fast_path, model.replay, "Whether a network's passes are replayed as CUDA graphs");
  add_choice(app, "--fused", fast_path, model.fused, "Whether a network runs fused layers, in bf16 on a GPU");
  add_integer(app, "--global-batch", 1, data.loading.global_batch, "Samples in a step, over all ranks");
  add_choice(app, "--last-batch", {{"keep", false}, {"drop", true}}, data.loading.drop_last,
             "What becomes of an epoch's last batch if it is short");
  add_integer(app, "--accumulate", 1, trainer.accumulation, "Run each rank's share of a batch in N parts");
  add_integer(app, "--epochs", 1, epochs, "Stop after N epochs (default: 3, unless --steps is given)");
  add_integer(app, "--steps", 0, steps, "Stop after N steps, counted from the start of training");
  add_integer(app, "--seed", 0, data.loading.seed, "For the first weights and the order of samples");
  add_choice(app, "--evaluate", {{"yes", true}, {"no", false}}, evaluate, "Whether to score the test set at the end");

  app.option_defaults()->group("Optimizer");
  add_choice(app, "--optimizer", {{"adamw", false}, {"sgd", true}}, use_sgd, "The optimizer");
  add_quantity(app, "--learning-rate", kNumber, learning_rate, "The learning rate");
  add_quantity(app, "--momentum", kNumber, momentum, "The momentum of sgd");
  add_quantity(app, "--weight-decay", kNumber, weight_decay, "The weight decay (default: 0.01 for adamw, 0 for sgd)");
  add_choice(app, "--scale-rate",
             {{"none", Scaling::kNone}, {"linear", Scaling::kLinear}, {"sqrt", Scaling::kSquareRoot}}, schedule.scaling,
             "How the learning rate grows with the ranks");
  add_integer(app, "--warmup-steps", 0, schedule.warmup_steps, "Steps over which it rises");
  add_choice(app, "--decay", {{"none", Decay::kNone}, {"cosine", Decay::kCosine}, {"step", Decay::kStep}},
             schedule.decay, "How it then falls");
  add_integer(app, "--decay-steps", 1, schedule.decay_steps,
              "The cosine's length (default: the rest of the run), or the steps between drops");
  add_quantity(app, "--decay-factor", kNumber, schedule.decay_factor, "What each drop multiplies it by");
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
  add_quantity(app, "--timeout", kNumber, context.timeout, "Seconds that a rank waits for another, or for a batch");

  app.option_defaults()->group("Output");
  app.add_flag("--json", as_json, "Print the result as JSON");
  CLI::Option* folder =
      add_text(app, "--checkpoint", "DIR", saving.folder,
               "Resume from here if possible, and save here: as it runs, at the end, and on SIGTERM or SIGUSR1");
  add_integer(app, "--checkpoint-steps", 1, saving.every_steps, "Also save every N steps")->needs(folder);
  add_quantity(app, "--checkpoint-seconds", kNumber, saving.every, "Save this often, or 0")->needs(folder);
  add_integer(app, "--keep", 1, saving.keep, "Checkpoints to keep")->needs(folder);
  add_text(app, "--log", "DIR", trainer.log_folder,
           "Append each step's metrics here, as JSON Lines and for TensorBoard");
  add_text(app, "--save", "FILE", save, "Also write the result here, as JSON");
  add_text(app, "--trace", "FILE", trainer.trace_file, "Write a timeline of all ranks, for Perfetto");
}

void TrainOptions::check() const {
  const Schedule& schedule = trainer.schedule;
  if (context.timeout.count() == 0) throw InputError("--timeout takes a number of seconds above 0");
  if (schedule.decay == Decay::kStep && schedule.decay_steps == 0) throw InputError("--decay step needs --decay-steps");
  if (schedule.decay == Decay::kNone && schedule.decay_steps != 0)
    throw InputError("--decay-steps needs --decay cosine or --decay step");
  if (model.name == "mlp" && model.precision != Precision::kFloat32) {
    throw InputError(fmt::format("--precision {} needs a LibTorch model: the MLP computes in fp32",
                                 model.precision == Precision::kTf32 ? "tf32" : "bf16"));
  }
  if (model.name == "mlp" && (model.replay == Choice::kOn || model.fused == Choice::kOn))
    throw InputError("--replay on and --fused on need a LibTorch model: the MLP runs Ringside's own kernels");
  if (model.fused == Choice::kOn && model.precision != Precision::kBfloat16)
    throw InputError("--fused on needs --precision bf16");
}

}  // namespace ringside::cli
