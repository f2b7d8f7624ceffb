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

std::string for_model(const Report& report, bool bf16) {
  const RankReport& first = report.ranks.front();
  const bool on_gpu = first.device == "cuda";
  if (first.usage.gpu && first.usage.gpu->other_processes > 0) {
    return fmt::format(
        "cannot tell what sharing the GPU with {} costs: see nvidia-smi, and give each rank a GPU of its own",
        base::counted(first.usage.gpu->other_processes, "other process"));
  }
  std::string advice = "little is lost outside the model: ";
  if (report.roofline && report.roofline->is_memory_bound())
    return advice + "it is bound by memory, so raise --global-batch";
  if (on_gpu && !bf16 && report.tf32.has_value()) return advice + "try --precision bf16";
  return advice + (on_gpu ? "add ranks, or use faster GPUs" : "add ranks or cores, or use a GPU");
}

std::string for_input(const Report& report, Cause cause) {
  const LoaderReport& loader = report.loader;
  const double loading = loader.read + loader.decode + loader.transform;
  const double reading = loading > 0 ? loader.read / loading : 1;
  if (cause == Cause::kStorage) {
    return fmt::format(
        "reading takes {} of the loader's time: move the data to faster or local storage, try --shuffle-block, or "
        "raise --workers from {}",
        percent(reading), loader.workers);
  }
  return fmt::format(
      "decoding and transforming take {} of the loader's time: give each rank more cores and more --workers than {}, "
      "or store smaller samples",
      percent(1 - reading), loader.workers);
}

std::string for_copy(const std::vector<RankReport>& ranks) {
  if (std::ranges::any_of(
          ranks, [](const RankReport& rank) { return !rank.pinned || rank.local_page_fraction.value_or(1) < 0.99; }))
    return "staging memory is not all pinned and local: 'ringside doctor' says how to mend that";
  return "copy fewer bytes, by sending images as bytes and normalising them on the device, and check the link with "
         "'ringside bench copy'";
}

std::string for_links(const Report& report) {
  std::set<std::string> hosts;
  for (const RankReport& rank : report.ranks) hosts.insert(rank.host);
  const bool compressed = report.gradient_bytes() < 3 * report.parameters;
  std::string advice = compressed ? "" : "halve the gradients with --wire bf16, or ";
  advice += "raise --global-batch";
  if (hosts.size() > 2 && report.host_order == "ranks")
    return advice + "; then order the hosts with --fabric, or use faster links";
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

Verdict for_launching(const Report& report, double gain) {
  const std::optional<GpuUsage>& gpu = report.ranks.front().usage.gpu;
  const bool can_replay = report.tf32.has_value() && report.replayed_steps == 0;
  const std::string remedy = can_replay ? "try --replay on, or raise --global-batch" : "raise --global-batch";
  if (!gpu || !gpu->busy_fraction)
    return {"other", "launching",
            "the GPU waits for its kernels to be launched, though so short a run cannot tell for how long: " + remedy};
  return {"other", "launching",
          fmt::format("the GPU is idle for {} of the time, waiting for its kernels to be launched: {}",
                      percent(1 - 1 / gain), remedy),
          gain};
}

Verdict verdict_for(const Report& report, const Loss& loss, bool bf16) {
  const double gain = 1 / (1 - std::min(loss.share, 0.999));
  const std::string cost = percent(loss.share) + " of the time";
  const auto contention = [&](const char* cause, const std::string& advice) {
    return Verdict{"contention", cause, advice, gain, loss.rank};
  };
  switch (loss.cause) {
    case Cause::kModel:
      return {"compute", "model", for_model(report, bf16)};
    case Cause::kStorage:
      return {"input", "storage", for_input(report, loss.cause), gain};
    case Cause::kDecoding:
      return {"input", "decoding", for_input(report, loss.cause), gain};
    case Cause::kCopying:
      return {"copy", "copying", for_copy(report.ranks), gain};
    case Cause::kLinks:
      return {"communication", "links", for_links(report), gain};
    case Cause::kSlowRank:
      return {"straggler", "slow rank", for_slow_rank(report, loss), gain, loss.rank};
    case Cause::kOtherPrograms:
      return contention(
          "shared cores",
          fmt::format(
              "other processes keep {} from running for {}: move them off CPUs {}, or give each rank cores of its own",
              where(report, loss), cost, report.ranks[loss.rank.value_or(0)].cpus));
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
              fmt::format("checkpoints take {}: save less often, with --checkpoint-steps or --checkpoint-seconds, or "
                          "to faster storage",
                          cost),
              gain};
    case Cause::kEvaluation:
      return {"other", "evaluation", fmt::format("evaluations take {}: evaluate less often, or on fewer samples", cost),
              gain};
    case Cause::kProgram:
      return {"other", "program",
              fmt::format("the program's own code between steps, such as its optimizer or its logging, takes {}: "
                          "profile it, or run it less often",
                          cost),
              gain};
    case Cause::kLaunching:
      return for_launching(report, gain);
    case Cause::kSmallBatches:
      return {
          "other", "small batches",
          fmt::format(
              "what each step costs whatever its batch, such as the optimizer, takes {}: raise --global-batch from {}",
              cost, report.global_batch),
          gain};
    case Cause::kUnknown:
      break;
  }
  return {"straggler", "unknown",
          fmt::format("cannot tell why ranks wait for each other in turn for {}: look at a --trace, for samples of "
                      "uneven cost or hosts that slow down now and then",
                      cost),
          gain};
}

Verdict judge(const Report& report, bool bf16) {
  if (report.steps - report.first_step - report.warm_up.steps < kLeastSteps)
    return {"other", "unknown", "cannot tell from so few steps after warm-up: train for more --steps"};
  Loss largest;
  for (const Loss& loss : losses_of(report)) {
    if (is_worth_naming(loss) && loss.share > largest.share) largest = loss;
  }
  return verdict_for(report, largest, bf16);
}

}  // namespace

void add_verdict(Report& report, bool bf16) {
  Verdict verdict = judge(report, bf16);
  report.verdict = std::move(verdict.name);
  report.cause = std::move(verdict.cause);
  report.advice = report.steps == report.first_step ? "" : std::move(verdict.advice);
  report.expected_gain = verdict.gain;
  report.slow_rank = verdict.slow_rank;
}

}  // namespace ringside::report
