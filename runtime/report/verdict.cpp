#include "runtime/report/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "platform/base/text.hpp"
#include "runtime/report/step_marks.hpp"

namespace ringside::report {
namespace {

constexpr double kWorthNaming = 0.2;
constexpr double kWorthMending = 0.03;

std::string for_input(const VerdictInputs& run) {
  if (run.reading > 0.5) {
    return fmt::format(
        "reading takes {:.0f}% of the loader's time: use faster or local storage, a block-shuffled order, or more "
        "workers than {}",
        run.reading * 100, run.workers);
  }
  return fmt::format(
      "decoding and transforming take {:.0f}% of the loader's time: give each rank more cores and more workers than "
      "{}, "
      "or store smaller samples",
      100 - run.reading * 100, run.workers);
}

std::string for_copy(const std::vector<RankReport>& ranks) {
  if (std::any_of(ranks.begin(), ranks.end(),
                  [](const RankReport& rank) { return !rank.pinned || rank.local_page_fraction.value_or(1) < 0.99; }))
    return "staging memory is not all pinned and local: 'ringside doctor' says how to mend that";
  return "copy fewer bytes, by sending images as bytes and normalising them on the device, and check the link with "
         "'ringside bench copy'";
}

std::string for_communication(const VerdictInputs& run) {
  std::string advice = run.compressed ? "" : "send gradients as bf16, which halves them, or ";
  advice += "give each rank a larger batch";
  if (run.hosts > 2 && !run.hosts_ordered)
    return advice + "; then order the hosts, with planned rings and a fabric file, or use faster links";
  return run.hosts > 1 ? advice + "; or use faster links" : advice;
}

std::string for_straggler(const std::vector<RankReport>& ranks, int slow, bool always) {
  if (!always) return "ranks wait for each other in turn: give each its own cores, and keep other work off them";
  const TimeShares& own = ranks[slow].shares;
  const TimeShares& usual = ranks[slow == 0 ? 1 : 0].shares;
  const std::array<std::pair<double, std::string_view>, 4> excess{
      {{own.input - usual.input, "its input"},
       {own.copy - usual.copy, "its copies"},
       {own.compute + own.optimizer - usual.compute - usual.optimizer, "its compute"},
       {own.other - usual.other, "the program's own code"}}};
  return fmt::format(
      "rank {} on {} holds the others up, mostly in {}: look for other work on its cores, and check it while it runs "
      "with 'ringside doctor --pid PID'",
      slow, base::printable(ranks[slow].host), std::max_element(excess.begin(), excess.end())->second);
}

}  // namespace

TimeShares mean_shares(const std::vector<RankReport>& ranks) {
  TimeShares mean;
  for (const auto share : kTimeParts) {
    for (const RankReport& rank : ranks) mean.*share += rank.shares.*share / static_cast<double>(ranks.size());
  }
  return mean;
}

Verdict judge(const std::vector<RankReport>& ranks, const VerdictInputs& run) {
  const TimeShares mean = mean_shares(ranks);
  // The slow rank is the one that waits least. Mending it leaves the next slowest.
  std::vector<std::pair<double, int>> waits;
  waits.reserve(ranks.size());
  for (const RankReport& rank : ranks) waits.emplace_back(rank.shares.straggler, static_cast<int>(waits.size()));
  std::sort(waits.begin(), waits.end());
  const double typical = waits[waits.size() / 2].first;
  const bool always = waits.front().first < typical / 3;
  const double straggling = always ? typical - waits.front().first : mean.straggler;

  const std::array<std::pair<double, std::string_view>, 4> losses{
      {{mean.input, "input"}, {mean.copy, "copy"}, {mean.all_reduce, "communication"}, {straggling, "straggler"}}};
  const auto [share, name] = *std::max_element(losses.begin(), losses.end());
  Verdict verdict{.name = std::string(share >= kWorthNaming ? name : "compute"),
                  .gain = 1 / (1 - std::min(share, 0.999))};
  if (mean.other >= std::max(share, kWorthNaming)) {
    verdict.gain = 1 / (1 - std::min(mean.other, 0.999));
    verdict.advice = fmt::format(
        "the program's own code between steps, such as its optimizer, logging or validation, takes {:.0f}% of the time",
        mean.other * 100);
  } else if (share < kWorthMending) {
    verdict.gain = 1;
    verdict.advice = run.memory_bound ? "the model is bound by memory, so a larger batch or bf16 would help most"
                                      : "little is lost outside the model, so only more or faster devices would help";
  } else if (name == "straggler") {
    verdict.advice = for_straggler(ranks, waits.front().second, always);
    if (always) verdict.slow_rank = waits.front().second;
  } else if (name == "input") {
    verdict.advice = for_input(run);
  } else if (name == "copy") {
    verdict.advice = for_copy(ranks);
  } else {
    verdict.advice = for_communication(run);
  }
  return verdict;
}

}  // namespace ringside::report
