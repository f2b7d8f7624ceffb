#include "runtime/report/losses.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "platform/topology/machine/cpu_set.hpp"
#include "runtime/report/step_marks.hpp"

namespace ringside::report {
namespace {

/// The share of a rank's time in which its GPU had nothing to run, or 1 on the CPU. Nothing on the host can cost more.
double exposed_share(const RankReport& rank) {
  if (rank.device != "cuda") return 1;
  return rank.shares.input + rank.shares.other + rank.usage.launch_bound_fraction;
}

/// The part of a step's wait for a CPU that is due to one of those who can take it away, which had `cpus` of them.
double wait_due_to(const RankReport& rank, double cpus) {
  const RankUsage& usage = rank.usage;
  if (cpus <= 0) return 0;
  const double part = cpus / (usage.foreign_cpus + usage.loader_cpus + usage.saving_cpus);
  return std::min({cpus, part * rank.cpu_wait_fraction.value_or(0), exposed_share(rank)});
}

/// They delay the steps, and also the loader, which matters as far as the steps wait for that. Where the all-reduce
/// uses no link, it is work for the same cores, and the wait for it is mostly their doing too.
double lost_to_other_programs(const RankReport& rank, bool reduces_on_cores) {
  const RankUsage& usage = rank.usage;
  if (usage.foreign_cpus <= 0) return 0;
  const double taken = usage.foreign_cpus / (usage.foreign_cpus + usage.own_cpus);
  const double from_loader = std::min(
      {rank.shares.input, usage.loader_cpu_wait_fraction, taken,
       usage.loader_cpu_wait_fraction * usage.loader_cpus / std::max(1 - usage.loader_cpu_wait_fraction, 0.01)});
  const double from_steps = wait_due_to(rank, usage.foreign_cpus);
  const double with_all_reduce = std::min(taken, from_steps + std::min(from_steps, rank.shares.all_reduce));
  return std::max({from_loader, from_steps, reduces_on_cores ? with_all_reduce : 0});
}

/// A quota or a hypervisor stops each rank at other moments, so ranks also wait for each other while they can run.
double lost_to_stops(const RankReport& rank, double stopped) {
  return std::min(stopped + (1 - stopped) * std::min(stopped, rank.shares.straggler), exposed_share(rank));
}

/// On the CPU, a loader that has no cores of its own takes its time from the model. Once the cores are full, its share
/// of the work says how much, whereas the waits of several threads can add up to more than the whole run.
double lost_to_input(const RankReport& rank) {
  const double waiting = rank.shares.input + wait_due_to(rank, rank.usage.loader_cpus);
  if (rank.device == "cuda") return waiting;
  constexpr double kSaturated = 0.85;
  const auto cpus = static_cast<double>(topology::CpuSet::parse_list(rank.cpus).value_or(topology::CpuSet{0}).size());
  if (rank.usage.own_cpus < kSaturated * cpus) return waiting;
  return std::max(rank.shares.input, rank.usage.loader_cpus / rank.usage.own_cpus);
}

/// Steps stand still for a save, and wait for the core that its writer has. A wait within a standstill counts once.
double lost_to_checkpoints(const RankReport& rank) {
  const RankUsage& usage = rank.usage;
  const double stepping = 1 - usage.saving_fraction;
  const double runnable = usage.own_cpus - usage.saving_cpus - usage.loader_cpus + rank.cpu_wait_fraction.value_or(0);
  const double outside_saves = runnable > stepping ? stepping / std::min(runnable, 1.0) : 1;
  return usage.saving_fraction + outside_saves * wait_due_to(rank, usage.saving_cpus);
}

/// A GPU under load is meant to meet its power cap, and then runs up to a fifth below its highest clock.
double lost_to_clock(const RankReport& rank) {
  constexpr double kUsualClock = 0.8;
  const std::optional<GpuUsage>& gpu = rank.usage.gpu;
  if (!gpu || gpu->throttle_reasons.empty() || !gpu->clock || !gpu->max_clock) return 0;
  return std::max(0.0, 1 - *gpu->clock / (kUsualClock * *gpu->max_clock)) *
         (rank.shares.compute + rank.shares.optimizer);
}

/// Without NVML's measure of how idle the GPU was, it is a modest guess that only serves to rank the losses.
double lost_to_launching(const RankReport& rank) {
  constexpr double kGuess = 0.25;
  const RankUsage& usage = rank.usage;
  if (!usage.gpu || !usage.gpu->busy_fraction) return kGuess * usage.launch_bound_fraction;
  const double idle = 1 - *usage.gpu->busy_fraction - rank.shares.input - rank.shares.copy;
  return usage.launch_bound_fraction > 0.5 ? std::max(0.0, idle)
                                           : std::clamp(idle - rank.shares.other, 0.0, usage.launch_bound_fraction);
}

/// Every rank waits for the one that loses most, unless that one has time to spare.
Loss of_worst_rank(Cause cause, const std::vector<RankReport>& ranks,
                   const std::function<double(const RankReport&)>& lost) {
  const double least_wait =
      std::ranges::min(ranks, {}, [](const RankReport& rank) { return rank.shares.straggler; }).shares.straggler;
  std::vector<double> shares;
  shares.reserve(ranks.size());
  for (const RankReport& rank : ranks)
    shares.push_back(std::max(0.0, lost(rank) - (rank.shares.straggler - least_wait)));
  const auto [least, most] = std::ranges::minmax_element(shares);
  return {cause, *most, *least < *most / 2 ? std::optional(static_cast<int>(most - shares.begin())) : std::nullopt};
}

double mean_over(const std::vector<RankReport>& ranks, const std::function<double(const RankReport&)>& lost) {
  double sum = 0;
  for (const RankReport& rank : ranks) sum += lost(rank);
  return sum / static_cast<double>(ranks.size());
}

/// The slow rank is the one that waits least. If there is none, ranks wait for each other in turn.
Loss straggling(const std::vector<RankReport>& ranks) {
  std::vector<std::pair<double, int>> waits;
  waits.reserve(ranks.size());
  for (const RankReport& rank : ranks) waits.emplace_back(rank.shares.straggler, static_cast<int>(waits.size()));
  std::ranges::sort(waits);
  const double typical = waits[waits.size() / 2].first;
  if (waits.front().first >= typical / 3) return {Cause::kUnknown, mean_shares(ranks).straggler};
  return {Cause::kSlowRank, typical - waits.front().first, waits.front().second};
}

/// What a step costs whatever its batch, if that is small: the optimizer's time does not depend on the batch, so its
/// share shows that. Where few samples share each weight, the passes mostly fetch weights, which is a fixed cost too.
double lost_to_small_batches(const Report& report) {
  constexpr double kLowIntensity = 20;
  const std::optional<Roofline>& roof = report.roofline;
  const bool has_few_samples = roof && (roof->is_memory_bound() || roof->intensity() < kLowIntensity);
  if (report.shares.optimizer <= (has_few_samples ? 0.1 : 0.2)) return 0;
  const double reachable = report.ranks.front().device == "cuda" ? 0.5 : 0.9;  // Of the peak, at a large batch.
  const double useful =
      has_few_samples ? std::min(1.0, roof->operations_per_second / (reachable * roof->peak_operations_per_second)) : 1;
  return 1 - report.shares.input - report.shares.copy - useful * report.shares.compute;
}

}  // namespace

TimeShares mean_shares(const std::vector<RankReport>& ranks) {
  TimeShares mean;
  for (const auto share : kTimeParts)
    mean.*share = mean_over(ranks, [&](const RankReport& rank) { return rank.shares.*share; });
  return mean;
}

std::vector<Loss> losses_of(const Report& report) {
  const std::vector<RankReport>& ranks = report.ranks;
  const auto on_host = [](double RankUsage::*fraction) {
    return [fraction](const RankReport& rank) { return lost_to_stops(rank, rank.usage.*fraction); };
  };
  const bool reduces_on_cores = std::ranges::all_of(
      ranks, [&](const RankReport& rank) { return rank.device != "cuda" && rank.host == ranks.front().host; });
  const auto crowded_out = [=](const RankReport& rank) { return lost_to_other_programs(rank, reduces_on_cores); };
  std::vector<Loss> losses{of_worst_rank(Cause::kQuota, ranks, on_host(&RankUsage::throttled_fraction)),
                           of_worst_rank(Cause::kOtherPrograms, ranks, crowded_out),
                           of_worst_rank(Cause::kSteal, ranks, on_host(&RankUsage::steal_fraction)),
                           of_worst_rank(Cause::kGpuClock, ranks, lost_to_clock),
                           of_worst_rank(Cause::kCheckpoints, ranks, lost_to_checkpoints)};
  const Loss checkpoints = losses.back();

  // The waits that those have caused are no losses of their own.
  const double explained = std::ranges::max(losses, {}, &Loss::share).share;
  const double contended = std::ranges::max(std::span(losses).first(3), {}, &Loss::share).share;
  Loss slow = straggling(ranks);
  const double unexplained_links = report.shares.all_reduce - std::max(0.0, explained - slow.share);
  slow.share -= explained;
  const bool mostly_reads = report.loader.read >= report.loader.decode + report.loader.transform;
  const double program = mean_over(ranks, [](const RankReport& rank) { return rank.usage.program_fraction; });
  const double launching = mean_over(ranks, lost_to_launching);
  losses.insert(losses.end(),
                {{mostly_reads ? Cause::kStorage : Cause::kDecoding, mean_over(ranks, lost_to_input) - contended},
                 {Cause::kCopying, report.shares.copy},
                 {Cause::kLinks, unexplained_links},
                 {Cause::kProgram, program - contended},
                 {Cause::kLaunching, launching},
                 slow});
  // A larger batch would dilute any of those, so it is named only where none of them stands out.
  if (std::ranges::max(losses, {}, &Loss::share).share < std::max(0.2, report.shares.optimizer))
    losses.push_back({Cause::kSmallBatches, lost_to_small_batches(report)});

  const RankUsage& paused = ranks.front().usage;
  const double training = report.seconds - report.warm_up.seconds;
  const double whole = training + paused.saving_seconds + paused.evaluating_seconds;
  if (whole <= training) return losses;
  for (Loss& loss : losses) loss.share *= training / whole;
  losses.push_back({Cause::kCheckpoints, (checkpoints.share * training + paused.saving_seconds) / whole});
  losses.push_back({Cause::kEvaluation, paused.evaluating_seconds / whole});
  return losses;
}

}  // namespace ringside::report
