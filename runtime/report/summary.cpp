#include "runtime/report/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "collectives/control/exchange_arrays.hpp"
#include "platform/base/date.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "platform/device/backend.hpp"
#include "platform/device/transfer.hpp"
#include "runtime/report/losses.hpp"
#include "runtime/report/report_json.hpp"
#include "runtime/report/verdict.hpp"

namespace ringside::report {
namespace {

/// What each rank sends to the others. Times are in seconds.
struct RankFigures {
  RankReport rank{};
  int cores = 0;
  double seconds = 0;
  double steady_seconds = 0;
  /// Of the steps that the shares are measured on.
  double typical_seconds = 0;
  double wall_seconds = 0;
  StepSeconds step_seconds{};
  std::vector<EpochReport> epochs{};
  LoaderReport loader{};
  double bytes_read = 0;
  double bytes_copied = 0;
  /// The time of all the loader's copies, and of those for the steps so far.
  double loader_copying = 0;
  double copying = 0;
  double reducing = 0;
  std::set<std::uint64_t> skipped_samples{};
  double roof_operations = 0;
  double roof_bytes = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankFigures, rank, cores, seconds, steady_seconds, typical_seconds, wall_seconds,
                                   step_seconds, epochs, loader, bytes_read, bytes_copied, loader_copying, copying,
                                   reducing, skipped_samples, roof_operations, roof_bytes)

using AllFigures = std::vector<RankFigures>;

template <class Field>
double mean_of(const AllFigures& all, Field field) {
  double sum = 0;
  for (const RankFigures& figures : all) sum += std::invoke(field, figures);
  return sum / static_cast<double>(all.size());
}

RankReport describe_rank(detail::Rank& rank, const StepRecorder& recorder, const RunFacts& facts) {
  const StepTotals& totals = recorder.totals();
  const detail::DeviceBackend& backend = *device::backend_of(rank.device);
  RankReport own = describe_site(rank.site.placement, rank.control.host(rank.control.rank()));
  own.device = backend.is_cuda() ? "cuda" : "cpu";
  own.device_name = backend.name();
  own.gpu = rank.site.gpu_address();
  own.pinned = totals.memory.pinned;
  own.local_page_fraction = totals.memory.local_page_fraction;
  own.weights_digest = device::digest(rank.device, facts.weights);
  if (backend.is_cuda()) own.peak_device_bytes = backend.peak_bytes() + facts.execution.peak_device_bytes;
  const auto all_waits = collectives::exchange_arrays(rank.control, "comparing waits", totals.waits);
  own.shares = totals.shares(straggling_share(totals.waits, all_waits));
  recorder.describe_usage(own);
  if (totals.seconds > 0) own.usage.saving_cpus = facts.saving_cpu_seconds / totals.seconds;
  return own;
}

AllFigures gather_figures(detail::Rank& rank, const StepRecorder& recorder, const RunFacts& facts) {
  const StepTotals& totals = recorder.totals();
  RankFigures own{.rank = describe_rank(rank, recorder, facts),
                  .cores = rank.site.cores(),
                  .seconds = totals.seconds,
                  .steady_seconds = totals.steady.seconds,
                  .typical_seconds = totals.typical().seconds,
                  .wall_seconds = totals.wall_seconds,
                  .step_seconds = {totals.step_seconds.quantile(0.5), totals.step_seconds.quantile(0.99)},
                  .loader = {totals.workers, totals.loader.read, totals.loader.decode, totals.loader.transform},
                  .bytes_read = static_cast<double>(totals.loader.bytes_read),
                  .bytes_copied = static_cast<double>(totals.loader.bytes_copied),
                  .loader_copying = totals.loader.copy,
                  .copying = totals.copying,
                  .reducing = totals.reducing,
                  .skipped_samples = totals.skipped_samples};
  for (const StepTotals::Epoch& epoch : totals.epochs)
    own.epochs.push_back({epoch.loss_sum / epoch.scored, epoch.samples / epoch.seconds});
  const Roof roof = facts.work && totals.steps != 0 ? facts.roof() : Roof{};
  own.roof_operations = roof.operations;
  own.roof_bytes = roof.bytes;
  const auto all = rank.control.exchange("the report", own);
  return {all.begin(), all.end()};
}

/// The job is as fast as its slowest rank.
void add_speeds(Report& report, const StepTotals& totals, const AllFigures& all) {
  const RankFigures& slowest = *std::ranges::max_element(all, {}, &RankFigures::seconds);
  report.seconds = slowest.seconds;
  report.wall_seconds = slowest.wall_seconds;
  report.step_seconds = slowest.step_seconds;
  report.epochs = slowest.epochs;
  report.warm_up = {totals.steps - totals.steady.steps, slowest.seconds - slowest.steady_seconds};
  if (totals.steps != 0) report.samples_per_second = static_cast<double>(totals.samples) / slowest.seconds;
  if (totals.steady.samples == 0) return;
  const double steady_seconds = std::ranges::max_element(all, {}, &RankFigures::steady_seconds)->steady_seconds;
  report.steady_samples_per_second = static_cast<double>(totals.steady.samples) / steady_seconds;
}

std::optional<double> token_rate(const Report& report, const StepTotals& totals, double tokens_per_weight) {
  if (tokens_per_weight == 0 || totals.samples == 0) return std::nullopt;
  double weight = 0;
  for (const StepTotals::Epoch& epoch : totals.epochs) weight += epoch.scored;
  const double tokens_per_sample = weight * tokens_per_weight / static_cast<double>(totals.samples);
  return report.steady_samples_per_second.value_or(report.samples_per_second) * tokens_per_sample;
}

Hop hop_of(double bytes, double seconds) {
  return {static_cast<std::uint64_t>(std::llround(bytes)),
          bytes > 0 && seconds > 0 ? std::optional(bytes / seconds) : std::nullopt};
}

Hops hops_of(const Report& report, const StepTotals& totals, const AllFigures& all) {
  const auto ranks = static_cast<double>(all.size());
  // The rank that comes last to each bucket is the one that sees the links' own speed.
  const double reducing = std::ranges::min_element(all, {}, &RankFigures::reducing)->reducing;
  const double sent = static_cast<double>(report.gradient_bytes() * totals.reductions) * 2 * (ranks - 1) / ranks;
  Hops hops{.read = hop_of(mean_of(all, &RankFigures::bytes_read), report.loader.read),
            .copy = hop_of(mean_of(all, &RankFigures::bytes_copied), mean_of(all, &RankFigures::loader_copying)),
            .all_reduce = hop_of(sent, reducing)};
  const auto hidden = [&](double exposed_share, double busy) -> std::optional<double> {
    if (busy <= 0) return std::nullopt;
    // The shares are of the typical steps, so they divide what the run would have taken at those steps' pace.
    const double pace = mean_of(all, &RankFigures::typical_seconds) / static_cast<double>(totals.typical().steps);
    return std::clamp(1 - exposed_share * pace * static_cast<double>(totals.steps) / busy, 0.0, 1.0);
  };
  hops.copy.hidden = hidden(report.shares.copy, mean_of(all, &RankFigures::copying));
  hops.all_reduce.hidden = hidden(report.shares.all_reduce, reducing);
  return hops;
}

std::optional<Roofline> roofline_of(const Report& report, const StepTotals& totals, const RunFacts& facts,
                                    const AllFigures& all) {
  const auto has_roof = [](const RankFigures& figures) {
    return figures.roof_operations > 0 && figures.roof_bytes > 0;
  };
  if (!facts.work || !std::all_of(all.begin(), all.end(), has_roof)) return std::nullopt;
  const double full_steps = static_cast<double>(totals.typical().samples) / static_cast<double>(totals.global_batch);
  const double compute_seconds = report.shares.compute * mean_of(all, &RankFigures::typical_seconds) / full_steps;
  const double achieved = facts.work->operations / compute_seconds;
  // The probe can meet a slow spell, and a device can do at least what it has done.
  return Roofline{
      .operations = facts.work->operations,
      .bytes = facts.work->bytes,
      .operations_per_second = achieved,
      .peak_operations_per_second = std::max(achieved, mean_of(all, &RankFigures::roof_operations)),
      .peak_bytes_per_second = std::max(facts.work->bytes / compute_seconds, mean_of(all, &RankFigures::roof_bytes))};
}

/// Collective.
void warn_of_faults(detail::Rank& rank, const Report& report) {
  std::vector<std::string> faults;
  if (report.loss && !std::isfinite(*report.loss))
    faults.emplace_back("the last step's loss is not finite: if training has diverged, try a lower learning rate");
  const auto odd = std::find_if(report.ranks.begin(), report.ranks.end(),
                                [&](const RankReport& one) { return one.weights_digest != report.weights_digest; });
  if (odd != report.ranks.end()) {
    rank.failure_at_close =
        fmt::format("the weights of rank {} differ from those of rank 0", odd - report.ranks.begin());
    faults.push_back(rank.failure_at_close);
  }
  rank.warnings.share(faults);
}

}  // namespace

RankReport describe_site(const topology::Placement& placement, const std::string& host) {
  RankReport own{.host = host,
                 .cpus = placement.cpus.to_string(),
                 .numa_node = placement.numa_node,
                 .peak_resident_bytes = base::own_memory("VmHWM")};  // getrusage would include the launcher.
  if (const std::string name = base::status_fields("/proc/cpuinfo")["model name\t"]; !name.empty())
    own.processor = name;
  return own;
}

std::string marked_line(const Report& report) {
  return fmt::format("\n{}{}\n", base::kReportMarker, nlohmann::json::parse(to_json(report)).dump());
}

Report summarise(detail::Rank& rank, const StepRecorder& recorder, const RunFacts& facts) {
  const StepTotals& totals = recorder.totals();
  rank.warnings.share(totals.warnings);
  rank.warnings.share(facts.warnings);
  const AllFigures all = gather_figures(rank, recorder, facts);

  Report report{.steps = totals.first_step + totals.steps,
                .samples = totals.samples,
                .loss = totals.loss,
                .evaluation = facts.evaluation,
                .weights_digest = all.front().rank.weights_digest,
                .transport = rank.ring.connection().transport,
                .ring = rank.ring.order(),
                .built_rings = rank.ring.connection().built_rings,
                .replayed_steps = totals.replayed,
                .fused = facts.execution.fused,
                .tf32 = facts.execution.tf32,
                .loader = {.workers = totals.workers,
                           .read = mean_of(all, [](const RankFigures& one) { return one.loader.read; }),
                           .decode = mean_of(all, [](const RankFigures& one) { return one.loader.decode; }),
                           .transform = mean_of(all, [](const RankFigures& one) { return one.loader.transform; })},
                .timeline = recorder.timeline().gather(rank, facts.trace_file),
                .first_step = totals.first_step,
                .skipped_steps = totals.skipped,
                .interrupted = facts.interrupted,
                .global_batch = totals.global_batch,
                .bucket_bytes = facts.bucket_bytes,
                .cores_per_rank = std::ranges::min_element(all, {}, &RankFigures::cores)->cores,
                .host_order = rank.ring.host_order(),
                .accumulation = facts.accumulation,
                .evaluations = facts.evaluations,
                .best_step = facts.best_step,
                .stopped_early = facts.stopped_early};
  for (const NamedTensor& tensor : facts.weights) report.parameters += tensor.spec.elements();
  // Over several epochs, one damaged sample comes to several ranks.
  std::set<std::uint64_t> skipped;
  for (const RankFigures& figures : all) {
    report.ranks.push_back(figures.rank);
    skipped.insert(figures.skipped_samples.begin(), figures.skipped_samples.end());
  }
  report.skipped_samples = skipped.size();
  report.shares = mean_shares(report.ranks);
  add_speeds(report, totals, all);
  report.tokens_per_second = token_rate(report, totals, facts.execution.tokens_per_weight);
  report.hops = hops_of(report, totals, all);
  report.roofline = roofline_of(report, totals, facts, all);
  add_verdict(report, rank.is_command ? Reader::kCommand : Reader::kProgram, facts.execution.bf16);
  warn_of_faults(rank, report);
  report.warnings = rank.warnings.all();
  report.date = rank.control.exchange("the date", base::date_text()).front().get<std::string>();

  if (rank.overrides.report && rank.control.rank() == 0) rank.log.output(marked_line(report));
  return report;
}

}  // namespace ringside::report
