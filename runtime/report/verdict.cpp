#include "runtime/report/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "platform/base/text.hpp"
#include "runtime/report/losses.hpp"

namespace ringside::report {
namespace {

struct Verdict {
  std::string name{};
  std::string cause{};
  std::string advice{};
  double gain = 1;
  std::optional<int> slow_rank{};
};

constexpr std::uint64_t kLeastSteps = 3;

/// What the reader calls the settings that advice names.
struct Words {
  const char* batch = "global_batch";
  const char* workers = "workers";
  const char* shuffle_block = "shuffle_block";
  const char* half_wire = "bf16 as the wire's type";
  const char* fabric = "RINGSIDE_FABRIC";
  const char* interval = "a longer interval";
  const char* trace = "trace_file";
  const char* steps = "steps";
  const char* bf16 = "bf16";
  const char* replay = "replay";
};

Words words_of(Reader reader) {
  if (reader == Reader::kProgram) return {};
  if (reader == Reader::kScript) return {.batch = "the batch", .trace = "--trace"};
  return {.batch = "--global-batch",
          .workers = "--workers",
          .shuffle_block = "--shuffle-block",
          .half_wire = "--wire bf16",
          .fabric = "--fabric",
          .interval = "--checkpoint-steps or --checkpoint-seconds",
          .trace = "--trace",
          .steps = "--steps",
          .bf16 = "--precision bf16",
          .replay = "--replay on"};
}

/// Healthy ranks differ by a tenth from moment to moment, so waiting for each other must cost more to be named.
bool is_worth_naming(const Loss& loss) {
  const bool is_straggling = loss.cause == Cause::kSlowRank || loss.cause == Cause::kUnknown;
  return loss.share > (is_straggling ? 0.2 : 0.1);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string where(const Report& report, const Loss& loss) {
  return loss.rank ? fmt::format("rank {} on {}", *loss.rank, base::printable(report.ranks[*loss.rank].host))
                   : "the ranks";
}

std::string for_model(const Report& report, bool bf16, const Words& words) {
  const RankReport& first = report.ranks.front();
  const bool on_gpu = first.device == "cuda";
  if (first.usage.gpu && first.usage.gpu->other_processes > 0) {
    return fmt::format(
        "cannot tell what sharing the GPU with {} costs: see nvidia-smi, and give each rank a GPU of its own",
        base::counted(first.usage.gpu->other_processes, "other process"));
  }
  std::string advice = "little is lost outside the model: ";
  if (report.roofline && report.roofline->is_memory_bound())
    return advice + "it is bound by memory, so raise " + words.batch;
  if (on_gpu && !bf16 && report.tf32.has_value()) return advice + "try " + words.bf16;
  return advice + (on_gpu ? "add ranks, or use faster GPUs" : "add ranks or cores, or use a GPU");
}

std::string for_input(const Report& report, Cause cause, const Words& words) {
  const LoaderReport& loader = report.loader;
  const double loading = loader.read + loader.decode + loader.transform;
  const double reading = loading > 0 ? loader.read / loading : 1;
  if (cause == Cause::kStorage) {
    return fmt::format(
        "reading takes {} of the loader's time: move the data to faster or local storage, try {}, or raise {} from {}",
        percent(reading), words.shuffle_block, words.workers, loader.workers);
  }
  return fmt::format(
      "decoding and transforming take {} of the loader's time: give each rank more cores and more {} than {}, "
      "or store smaller samples",
      percent(1 - reading), words.workers, loader.workers);
}

std::string for_copy(const std::vector<RankReport>& ranks) {
  if (std::ranges::any_of(
          ranks, [](const RankReport& rank) { return !rank.pinned || rank.local_page_fraction.value_or(1) < 0.99; }))
    return "staging memory is not all pinned and local: 'ringside doctor' says how to mend that";
  return "copy fewer bytes, by sending images as bytes and normalising them on the device, and check the link with "
         "'ringside bench copy'";
}

std::string for_links(const Report& report, const Words& words) {
  std::set<std::string> hosts;
  for (const RankReport& rank : report.ranks) hosts.insert(rank.host);
  const bool compressed = report.gradient_bytes() < 3 * report.parameters;
  std::string advice = compressed ? "" : fmt::format("halve the gradients with {}, or ", words.half_wire);
  advice += fmt::format("raise {}", words.batch);
  if (hosts.size() > 2 && report.host_order == "ranks")
    return fmt::format("{}; then order the hosts with {}, or use faster links", advice, words.fabric);
  return hosts.size() > 1 ? advice + "; or use faster links" : advice;
}

std::string for_slow_rank(const Report& report, const Loss& loss) {
  const TimeShares& own = report.ranks[loss.rank.value_or(0)].shares;
  const TimeShares& usual = report.ranks[loss.rank == 0 ? 1 : 0].shares;
  const std::array<std::pair<double, std::string_view>, 4> excess{
      {{own.input - usual.input, "its input"},
       {own.copy - usual.copy, "its copies"},
       {own.compute + own.optimizer - usual.compute - usual.optimizer, "its compute"},
       {own.other - usual.other, "the program's own code"}}};
  return fmt::format(
      "{} holds the others up, mostly in {}: see whether it has more to do than they, and compare its host with theirs "
      "by 'ringside doctor --expect'",
      where(report, loss), std::ranges::max(excess).second);
}

/// Only Ringside's loader tells a trainer how long it was waited for. Another one's time lies between the steps.
std::string for_program(const Report& report, const std::string& cost) {
  if (report.loader.workers == 0) {
    return fmt::format(
        "the program's own code between steps, which includes getting its batches, takes {}: give its loader more "
        "workers, use Ringside's, or profile it",
        cost);
  }
  return fmt::format(
      "the program's own code between steps, such as its optimizer or its logging, takes {}: profile it, or run it "
      "less often",
      cost);
}

Verdict for_launching(const Report& report, double gain, const Words& words) {
  const std::optional<GpuUsage>& gpu = report.ranks.front().usage.gpu;
  const bool can_replay = report.tf32.has_value() && report.replayed_steps == 0;
  const std::string remedy = (can_replay ? fmt::format("try {}, or raise ", words.replay) : "raise ") + words.batch;
  if (!gpu || !gpu->busy_fraction)
    return {"other", "launching",
            "the GPU waits for its kernels to be launched, though so short a run cannot tell for how long: " + remedy};
  return {"other", "launching",
          fmt::format("the GPU is idle for {} of the time, waiting for its kernels to be launched: {}",
                      percent(1 - 1 / gain), remedy),
          gain};
}

Verdict verdict_for(const Report& report, const Loss& loss, bool bf16, const Words& words) {
  const double gain = 1 / (1 - std::min(loss.share, 0.999));
  const std::string cost = percent(loss.share) + " of the time";
  const auto contention = [&](const char* cause, const std::string& advice) {
    return Verdict{"contention", cause, advice, gain, loss.rank};
  };
  switch (loss.cause) {
    case Cause::kModel:
      return {"compute", "model", for_model(report, bf16, words)};
    case Cause::kStorage:
      return {"input", "storage", for_input(report, loss.cause, words), gain};
    case Cause::kDecoding:
      return {"input", "decoding", for_input(report, loss.cause, words), gain};
    case Cause::kCopying:
      return {"copy", "copying", for_copy(report.ranks), gain};
    case Cause::kLinks:
      return {"communication", "links", for_links(report, words), gain};
    case Cause::kSlowRank:
      return {"straggler", "slow rank", for_slow_rank(report, loss), gain, loss.rank};
    case Cause::kOtherPrograms:
      return contention(
          "shared cores",
          fmt::format(
              "other processes keep {} from running for {}: move them off {}, or give each rank cores of its own",
              where(report, loss), cost, loss.rank ? "CPUs " + report.ranks[*loss.rank].cpus : "the ranks' CPUs"));
    case Cause::kQuota:
      return contention("CPU quota",
                        fmt::format("a CPU quota stops {} for {}: raise the container's or the job's CPU limit",
                                    where(report, loss), cost));
    case Cause::kSteal:
      return contention(
          "stolen time",
          fmt::format("the hypervisor takes the CPUs from {} for {}: move to a guest with dedicated cores",
                      where(report, loss), cost));
    case Cause::kGpuClock:
      return contention(
          "GPU clock",
          fmt::format("a throttled GPU slows {} by {}: check its cooling and its power limit with 'ringside doctor'",
                      where(report, loss), cost));
    case Cause::kCheckpoints:
      return {"other", "checkpoints",
              fmt::format("checkpoints take {}: save less often, with {}, or to faster storage", cost, words.interval),
              gain};
    case Cause::kEvaluation:
      return {"other", "evaluation", fmt::format("evaluations take {}: evaluate less often, or on fewer samples", cost),
              gain};
    case Cause::kProgram:
      return {"other", "program", for_program(report, cost), gain};
    case Cause::kLaunching:
      return for_launching(report, gain, words);
    case Cause::kSmallBatches:
      return {"other", "small batches",
              fmt::format("what each step costs whatever its batch, such as the optimizer, takes {}: raise {} from {}",
                          cost, words.batch, report.global_batch),
              gain};
    case Cause::kUnknown:
      break;
  }
  return {"straggler", "unknown",
          fmt::format("cannot tell why ranks wait for each other in turn for {}: look at a {}, for samples of "
                      "uneven cost or hosts that slow down now and then",
                      cost, words.trace),
          gain};
}

/// A script has PyTorch's loader, optimizer and DDP, so these causes have other remedies.
Verdict script_verdict_for(const Report& report, const Loss& loss) {
  Verdict verdict = verdict_for(report, loss, false, words_of(Reader::kScript));
  switch (loss.cause) {
    case Cause::kStorage:
    case Cause::kDecoding:
      verdict.cause = "loader";
      verdict.advice = fmt::format(
          "steps wait for the loader, or it takes their cores: raise num_workers from {} if there are cores to spare, "
          "or feed the script from ringside.Loader",
          report.loader.workers);
      break;
    case Cause::kLinks:
      verdict.advice =
          "raise the batch, accumulate under no_sync(), or halve the gradients with DDP's bf16_compress_hook";
      break;
    case Cause::kSmallBatches:
      verdict.advice = "the optimizer's time does not depend on the batch: raise the batch, or give it fused=True";
      break;
    case Cause::kLaunching:
      verdict.advice = "the GPU waits for its kernels to be launched: raise the batch, or use torch.compile";
      break;
    case Cause::kProgram:
      verdict.advice =
          "the script's own code outside the passes and the optimizer, such as logging, saving or making "
          "batches, takes much of the time: profile it, or run it less often";
      break;
    default:
      break;
  }
  return verdict;
}

Verdict judge(const Report& report, Reader reader, bool bf16) {
  const Words words = words_of(reader);
  if (report.steps - report.first_step - report.warm_up.steps < kLeastSteps)
    return {"other", "unknown",
            fmt::format("cannot tell from so few steps after warm-up: train for more {}", words.steps)};
  Loss largest;
  for (const Loss& loss : losses_of(report)) {
    if (is_worth_naming(loss) && loss.share > largest.share) largest = loss;
  }
  return reader == Reader::kScript ? script_verdict_for(report, largest) : verdict_for(report, largest, bf16, words);
}

}  // namespace

void add_verdict(Report& report, Reader reader, bool bf16) {
  Verdict verdict = judge(report, reader, bf16);
  report.verdict = std::move(verdict.name);
  report.cause = std::move(verdict.cause);
  report.advice = report.steps == report.first_step ? "" : std::move(verdict.advice);
  report.expected_gain = verdict.gain;
  report.slow_rank = verdict.slow_rank;
}

}  // namespace ringside::report
