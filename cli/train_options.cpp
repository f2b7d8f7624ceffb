#include "cli/train_options.hpp"

#include <ringside/error.hpp>

#include "cli/fabric_options.hpp"
#include "models/catalog.hpp"

namespace ringside::cli {

void TrainOptions::add_to(Command& command) {
  command.section("Data");
  command.text("--data", "PATH", data, kDataHelp);
  reading.add_to(command);

  command.section("Training");
  command.choice("--model", {models::kModelNames.begin(), models::kModelNames.end()}, model,
                 "Sized for the data; all but mlp run on LibTorch");
  command.choice("--precision", {"fp32", "tf32", "bf16"}, precision,
                 "tf32 lets a GPU's tensor cores round products' inputs; bf16 is mixed precision");
  command.choice("--replay", {"auto", "on", "off"}, replay, "Whether a network's passes are replayed as CUDA graphs");
  command.choice("--fused", {"auto", "on", "off"}, fused, "Whether a network runs fused layers, in bf16 on a GPU");
  command.integer<std::size_t>("--global-batch", 1, global_batch, "Samples in a step, over all ranks (default: 256)");
  command.choice("--last-batch", {"keep", "drop"}, last_batch, "What becomes of an epoch's last batch if it is short");
  command.integer("--accumulate", 1, accumulation, "Run each rank's share of a batch in N parts (default: 1)");
  command.integer<std::uint64_t>("--epochs", 1, epochs, "Stop after N epochs (default: 3, unless --steps is given)");
  command.integer<std::uint64_t>("--steps", 0, steps, "Stop after N steps, counted from the start of training");
  command.integer<std::uint64_t>("--seed", 0, seed, "For the first weights and the order of samples (default: 0)");
  command.choice("--evaluate", {"yes", "no"}, evaluate, "Whether to score the test set at the end");

  command.section("Optimizer");
  command.choice("--optimizer", {"adamw", "sgd"}, optimizer, "The optimizer");
  command.real("--learning-rate", learning_rate, "The learning rate");
  command.real("--momentum", momentum, "The momentum of sgd");
  command.real("--weight-decay", weight_decay, "The weight decay (default: 0.01 for adamw, 0 for sgd)");
  command.choice("--scale-rate", {"none", "linear", "sqrt"}, scale_rate, "How the learning rate grows with the ranks");
  command.integer<std::uint64_t>("--warmup-steps", 0, warmup_steps, "Steps over which it rises (default: 0)");
  command.choice("--decay", {"none", "cosine", "step"}, decay, "How it then falls");
  command.integer<std::uint64_t>("--decay-steps", 1, decay_steps,
                                 "The cosine's length (default: the rest of the run), or the steps between drops");
  command.real("--decay-factor", decay_factor, "What each drop multiplies it by");
  command.real("--clip-norm", clip_norm, "The most that the gradient's global norm may be, or 0");
  command.choice("--non-finite", {"stop", "skip"}, non_finite, "What all ranks do when a gradient is not finite");

  command.section("Ranks");
  command.device(device);
  command.integer("--cores-per-rank", 1, cores_per_rank, "The most cores that a rank takes (default: its full share)");
  command.choice("--rings", ring_modes(), rings, "How the all-reduce rings are chosen and run");
  command.text("--fabric", "FILE", fabric, kFabricHelp);
  command.flag("--check-rings", check_rings,
               "Read back the rings that NCCL built, and warn if they are not the plan's");
  command.choice("--wire", {"fp32", "bf16", "fp16"}, wire, "What gradients travel as");
  command.bytes("--bucket-size", bucket_bytes, "The largest bucket of gradients");
  command.real("--timeout", timeout_seconds, "Seconds that a rank waits for another, or for a batch");

  command.section("Output");
  command.flag("--json", json, "Print the result as JSON");
}

void TrainOptions::add_outputs_to(Command& command) {
  command.text("--checkpoint", "DIR", checkpoint,
               "Resume from here if possible, and save here: as it runs, at the end, and on SIGTERM or SIGUSR1");
  command.integer<std::uint64_t>("--checkpoint-steps", 1, checkpoint_steps, "Also save every N steps");
  command.real("--checkpoint-seconds", checkpoint_seconds, "Save this often, or 0 (default: 60)");
  command.integer("--keep", 1, keep, "Checkpoints to keep (default: 3)");
  command.text("--log", "DIR", log, "Append each step's metrics here, as JSON Lines and for TensorBoard");
  command.text("--save", "FILE", save, "Also write the report here, as JSON");
  command.text("--trace", "FILE", trace, "Write a timeline of all ranks, for Perfetto");
}

void TrainOptions::check() const {
  if (timeout_seconds == 0) throw InputError("--timeout takes a number of seconds above 0");
  if (decay == "step" && !decay_steps) throw InputError("--decay step needs --decay-steps");
  if (decay == "none" && decay_steps) throw InputError("--decay-steps needs --decay cosine or --decay step");
  if (checkpoint.empty() && (checkpoint_steps || checkpoint_seconds || keep))
    throw InputError("--checkpoint-steps, --checkpoint-seconds and --keep need --checkpoint");
  if (model == "mlp" && precision != "fp32")
    throw InputError("--precision " + precision + " needs a LibTorch model: the MLP computes in fp32");
  if (model == "mlp" && (replay == "on" || fused == "on"))
    throw InputError("--replay on and --fused on need a LibTorch model: the MLP runs Ringside's own kernels");
  if (fused == "on" && precision != "bf16") throw InputError("--fused on needs --precision bf16");
}

}  // namespace ringside::cli
