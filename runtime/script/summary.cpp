#include "runtime/script/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "platform/base/date.hpp"
#include "runtime/report/losses.hpp"
#include "runtime/report/timeline.hpp"
#include "runtime/report/verdict.hpp"

namespace ringside::script {

namespace {

using Part = double TimeShares::*;

/// Why some shares cannot be measured.
struct BlindSpot {
  std::string reason;
  std::vector<Part> parts;

  [[nodiscard]] bool hides(Part part) const { return std::ranges::count(parts, part) != 0; }
};

std::vector<BlindSpot> blind_spots_of(const Sightings& seen, std::size_t ranks) {
  using T = TimeShares;
  std::vector<BlindSpot> spots;
  if (!seen.loader && seen.forward) {
    spots.push_back(
        {"no DataLoader on the main thread feeds the steps, so samples are counted along the first axis of "
         "the model's input, and the time for input is unknown and lies in 'other'",
         {&T::input}});
  } else if (!seen.loader) {
    spots.push_back(
        {"neither a DataLoader nor the model's input can be seen, as under torch.compile, so the samples "
         "and the time for input are unknown",
         {&T::input, &T::compute, &T::other}});
  }
  if (!seen.optimizer) {
    spots.push_back(
        {"no optimizer's step can be seen, as when it is compiled or written by hand, so each backward pass counts as "
         "a step, and the optimizer's time is unknown and lies in 'other'",
         {&T::optimizer}});
  }
  const bool sees_gradients = seen.ddp || (seen.collectives && !seen.collectives_in_backward);
  if (!seen.backward) {
    spots.push_back({"no backward pass can be seen, as in a step that is compiled whole, so its parts are unknown",
                     {&T::compute, &T::other, &T::all_reduce, &T::straggler}});
  } else if (ranks > 1 && (seen.sharded || !sees_gradients)) {
    spots.push_back(
        {"the ranks' gradients are not summed by DDP or between the passes, as under FSDP, so compute "
         "cannot be told from waiting",
         {&T::compute, &T::all_reduce, &T::straggler}});
  }
  return spots;
}

/// A rank that waits while another evaluates is held up by that evaluation, and not by a straggler.
void share_evaluations(std::vector<Figures*>& trained) {
  const auto evaluating = [](const Figures* one) { return one->rank.usage.evaluating_seconds; };
  const double longest = evaluating(std::ranges::max(trained, {}, evaluating));
  for (Figures* one : trained) {
    TimeShares& shares = one->rank.shares;
    const double held_up = std::min(longest - evaluating(one), shares.straggler * one->steady_seconds);
    if (held_up <= 0) continue;
    const double share = held_up / one->steady_seconds;
    shares.straggler -= share;
    for (const auto part : report::kTimeParts) shares.*part /= 1 - share;
    one->seconds -= held_up;
    one->steady_seconds -= held_up;
    one->rank.usage.evaluating_seconds += held_up;
  }
}

void split_waits(std::vector<Figures*>& trained) {
  std::vector<std::vector<float>> waits;
  waits.reserve(trained.size());
  for (const Figures* one : trained) waits.push_back(one->waits);
  for (Figures* one : trained) {
    TimeShares& shares = one->rank.shares;
    shares.straggler = shares.all_reduce * report::straggling_share(one->waits, waits);
    shares.all_reduce -= shares.straggler;
  }
}

/// The job is as fast as its slowest rank.
void add_speeds(Report& report, const std::vector<Figures*>& trained, std::size_t ranks) {
  const Figures& slowest = *std::ranges::max(trained, {}, &Figures::seconds);
  report.steps = slowest.steps;
  report.seconds = report.wall_seconds = slowest.seconds;
  report.step_seconds = slowest.step_seconds;
  report.warm_up = {slowest.steps - slowest.steady_steps, slowest.seconds - slowest.steady_seconds};
  report.accumulation = static_cast<int>(slowest.usual_passes);
  report.parameters = slowest.parameters;
  report.loader.workers = slowest.workers;
  std::uint64_t steady_samples = 0;
  for (const Figures* one : trained) {
    report.samples += one->samples;
    report.global_batch += one->usual_samples;
    steady_samples += one->steady_samples;
  }
  if (report.samples == 0 || trained.size() != ranks) return;
  report.samples_per_second = static_cast<double>(report.samples) / slowest.seconds;
  const double steady_seconds = std::ranges::max(trained, {}, &Figures::steady_seconds)->steady_seconds;
  if (steady_samples != 0) report.steady_samples_per_second = static_cast<double>(steady_samples) / steady_seconds;
}

void say_cannot_tell(Report& report, const std::string& why) {
  report.verdict = "other";
  report.cause = "unknown";
  report.advice = "cannot tell, since " + why;
  report.expected_gain = 1;
  report.slow_rank.reset();
}

/// The part whose share has decided the verdict, if it is one that may be unknown.
std::optional<Part> grounds_of(const Report& report) {
  if (report.verdict == "compute") return &TimeShares::compute;
  if (report.verdict == "communication") return &TimeShares::all_reduce;
  if (report.verdict == "straggler") return &TimeShares::straggler;
  return report.cause == "program" ? std::optional(&TimeShares::other) : std::nullopt;
}

void forget(Report& report, Part part) {
  report.shares.*part = NAN;
  for (RankReport& rank : report.ranks) rank.shares.*part = NAN;
}

/// `report.ranks` must hold only those of the job's `ranks` that have trained.
void add_findings(Report& report, const Sightings& seen, std::size_t ranks) {
  for (RankReport& rank : report.ranks) {
    RankUsage& usage = rank.usage;
    usage.program_fraction = rank.shares.other;
    // A GPU that is idle within the passes is waiting for launches.
    if (usage.gpu && usage.gpu->busy_fraction)
      usage.launch_bound_fraction =
          std::max(0.0, 1 - *usage.gpu->busy_fraction - rank.shares.input - rank.shares.other);
  }
  report.shares = report::mean_shares(report.ranks);
  report::add_verdict(report, report::Reader::kScript, false);
  if (report.ranks.size() != ranks) say_cannot_tell(report, "some ranks have no steps to show");
  for (const BlindSpot& spot : blind_spots_of(seen, ranks)) {
    if (const auto grounds = grounds_of(report); grounds && spot.hides(*grounds)) say_cannot_tell(report, spot.reason);
    for (const Part part : spot.parts) forget(report, part);
    report.warnings.push_back(spot.reason);
  }
  if (report.ranks.front().device == "cuda") forget(report, &TimeShares::copy);  // It lies in `compute`.
}

}  // namespace

void Figures::take(const Recorder& recorder, double clock_offset) {
  const report::StepTotals& totals = recorder.totals();
  rank.shares = totals.shares(0);
  rank.usage.evaluating_seconds = totals.pauses.evaluating;
  steps = totals.steps;
  samples = totals.samples;
  seconds = totals.seconds;
  steady_steps = totals.steady.steps;
  steady_samples = totals.steady.samples;
  steady_seconds = totals.steady.seconds;
  step_seconds = {totals.step_seconds.quantile(0.5), totals.step_seconds.quantile(0.99)};
  usual_samples = recorder.usual_samples();
  usual_passes = recorder.usual_passes();
  waits = totals.waits;
  spans.assign(recorder.spans().begin(), recorder.spans().end());
  std::erase_if(spans, [this](const TimelineSpan& span) { return span.step > steps; });
  for (TimelineSpan& span : spans) span.start -= clock_offset;
}

Report summarise(std::vector<Figures> all) {
  Report report{.samples_per_second = NAN,
                .cores_per_rank = std::ranges::min(all, {}, &Figures::cores).cores,
                .date = base::date_text()};
  std::vector<Figures*> trained;
  for (int rank = 0; Figures & one : all) {
    if (one.steps != 0) trained.push_back(&one);
    for (TimelineSpan& span : one.spans) span.rank = rank;
    report.timeline.insert(report.timeline.end(), one.spans.begin(), one.spans.end());
    for (const std::string& warning : one.warnings) {
      if (std::ranges::count(report.warnings, warning) == 0) report.warnings.push_back(warning);
    }
    ++rank;
  }
  report::start_at_zero(report.timeline);

  if (trained.empty()) {
    for (const auto part : report::kTimeParts) forget(report, part);
    say_cannot_tell(report, "no step was seen: the script took none, or took them in another thread or process");
  } else {
    split_waits(trained);
    share_evaluations(trained);
    add_speeds(report, trained, all.size());
    for (const Figures* one : trained) report.ranks.push_back(one->rank);
    add_findings(report, trained.front()->seen, all.size());
  }
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (all[rank].steps != 0) continue;
    for (const auto part : report::kTimeParts) all[rank].rank.shares.*part = NAN;
    report.ranks.insert(report.ranks.begin() + rank, all[rank].rank);
  }
  return report;
}

}  // namespace ringside::script
