#include "runtime/report/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "platform/device/backend.hpp"
#include "platform/topology/processes.hpp"
#include "runtime/report/report_json.hpp"
#include "runtime/report/roofline.hpp"
#include "runtime/report/verdict.hpp"
#include "runtime/weights.hpp"

namespace ringside {
namespace {

using nlohmann::json;

/// In each step, the least that any rank waited for gradients is the all-reduce's. The rest is a straggler's doing.
double straggling_share(detail::Job& job, const std::vector<float>& waits) {
  if (waits.empty() || job.group().size() == 1) return 0;
  Device& device = job.device();
  const Buffer least = device.allocate(waits.size() * sizeof(float));
  upload(device, least.data(), std::as_bytes(std::span(waits)));
  job.communicator().all_reduce(least.data(), waits.size(), DataType::kFloat32, Reduction::kMin, device.compute());
  const std::vector<float> shared = download(device, least.data<float>(), waits.size());
  const double own = std::accumulate(waits.begin(), waits.end(), 0.0);
  return own > 0 ? 1 - std::accumulate(shared.begin(), shared.end(), 0.0) / own : 0;
}

RankReport describe_rank(detail::Job& job, const StepTotals& totals, const RunFacts& facts) {
  RankReport rank{.host = job.group().host(job.group().rank()),
                  .device = job.device().is_cuda() ? "cuda" : "cpu",
                  .device_name = job.device().backend()->name(),
                  .gpu = job.gpu_address(),
                  .cpus = job.placement().cpus.to_string(),
                  .numa_node = job.placement().numa_node,
                  .pinned = totals.memory.pinned,
                  .local_page_fraction = totals.memory.local_page_fraction,
                  .peak_resident_bytes = own_memory("VmHWM"),  // getrusage would include the launcher.

                  .weights_digest = digest(job.device(), facts.weights)};
  if (job.device().is_cuda())
    rank.peak_device_bytes = job.device().backend()->peak_bytes() + facts.execution.peak_device_bytes;
  const StepTotals::Steady typical = totals.typical();
  for (const auto part : kTimeParts)
    rank.shares.*part = typical.seconds > 0 ? typical.parts.*part / typical.seconds : 0;
  rank.shares.straggler = rank.shares.all_reduce * straggling_share(job, totals.waits);
  rank.shares.all_reduce -= rank.shares.straggler;
  return rank;
}

json timings_of(const StepTotals& totals) {
  std::vector<EpochReport> epochs;
  for (const StepTotals::Epoch& epoch : totals.epochs)
    epochs.push_back({epoch.loss_sum / epoch.scored, epoch.samples / epoch.seconds});
  const LoaderStatistics& loader = totals.loader;
  // The shares are of the typical steps, so they divide what the run would have taken at those steps' pace.
  const StepTotals::Steady typical = totals.typical();
  const double pace = typical.steps == 0 ? 0 : typical.seconds / static_cast<double>(typical.steps);
  return {
      {"seconds", totals.seconds},
      {"steady_seconds", totals.steady.seconds},
      {"typical_seconds", typical.seconds},
      {"paced_seconds", pace * static_cast<double>(totals.steps)},
      {"wall_seconds", totals.wall_seconds},
      {"epochs", epochs},
      {"step_seconds", {{"median", totals.step_seconds.quantile(0.5)}, {"p99", totals.step_seconds.quantile(0.99)}}},
      {"read", loader.read},
      {"decode", loader.decode},
      {"transform", loader.transform},
      {"bytes_read", loader.bytes_read},
      {"bytes_copied", loader.bytes_copied},
      {"loader_copying", loader.copy},
      {"skipped", totals.skipped_samples},
      {"copying", totals.copying},
      {"reducing", totals.reducing}};
}

json hop(const char* name, double bytes, double seconds, const json& hidden = {}) {
  return {{"name", name},
          {"bytes", std::llround(bytes)},
          {"bytes_per_second", bytes > 0 && seconds > 0 ? json(bytes / seconds) : json()},
          {"hidden", hidden}};
}

json hidden_share(double exposed, double busy) {
  return busy > 0 ? json(std::clamp(1 - exposed / busy, 0.0, 1.0)) : json();
}

json roofline_of(const Work& work, const Roof& roof, double compute_seconds) {
  const double intensity = work.operations / work.bytes;
  return {{"operations", work.operations},
          {"bytes", work.bytes},
          {"intensity", intensity},
          {"peak_operations_per_second", roof.operations},
          {"peak_bytes_per_second", roof.bytes},
          {"operations_per_second", work.operations / compute_seconds},
          {"bound", intensity < roof.operations / roof.bytes ? "memory" : "compute"}};
}

std::vector<std::string> faults_of(const Report& report) {
  std::vector<std::string> faults;
  if (report.loss && !std::isfinite(*report.loss))
    faults.emplace_back("the last step's loss is not finite: if training has diverged, try a lower learning rate");
  return faults;
}

/// Empty if all ranks have the same weights.
std::string drift_of(const Report& report) {
  const auto odd = std::find_if(report.ranks.begin(), report.ranks.end(),
                                [&](const RankReport& rank) { return rank.weights_digest != report.weights_digest; });
  if (odd == report.ranks.end()) return "";
  return fmt::format("the weights of rank {} differ from those of rank 0", odd - report.ranks.begin());
}

/// The fields that the public `Report` keeps as JSON. `all` has each rank's timings, and `slowest` is one of them.
json details_of(const Report& report, const StepTotals& totals, const RunFacts& facts, const std::vector<json>& all,
                const json& slowest) {
  const auto ranks = static_cast<double>(all.size());
  const auto mean = [&](const char* field) {
    return std::accumulate(all.begin(), all.end(), 0.0,
                           [&](double sum, const json& rank) { return sum + rank.at(field).get<double>() / ranks; });
  };
  // The rank that comes last to each bucket is the one that sees the links' own speed.
  double reducing = mean("reducing");
  for (const json& rank : all) reducing = std::min(reducing, rank.at("reducing").get<double>());
  const std::size_t gradient_bytes =
      std::accumulate(facts.bucket_bytes.begin(), facts.bucket_bytes.end(), std::size_t{0});
  const double sent = static_cast<double>(gradient_bytes * totals.reductions) * 2 * (ranks - 1) / ranks;
  const double warm_up_seconds = report.seconds - slowest.at("steady_seconds").get<double>();
  std::size_t parameters = 0;
  for (const NamedTensor& tensor : facts.weights) parameters += tensor.spec.elements();
  // Over several epochs, one damaged sample comes to several ranks.
  std::set<std::uint64_t> skipped;
  for (const json& rank : all) skipped.merge(rank.at("skipped").get<std::set<std::uint64_t>>());
  json details{
      {"first_step", report.steps - totals.steps},
      {"skipped_steps", totals.skipped},
      {"skipped_samples", skipped.size()},
      {"interrupted", facts.interrupted},
      {"global_batch", totals.global_batch},
      {"parameters", parameters},
      {"gradient_bytes", gradient_bytes},
      {"bucket_bytes", facts.bucket_bytes},
      {"wall_seconds", slowest.at("wall_seconds")},
      {"step_seconds", slowest.at("step_seconds")},
      {"warm_up", {{"steps", totals.steps - totals.steady.steps}, {"seconds", warm_up_seconds}}},
      {"tf32", facts.execution.tf32},
      {"loader",
       {{"workers", totals.workers},
        {"read", mean("read")},
        {"decode", mean("decode")},
        {"transform", mean("transform")}}},
      {"hops",
       {hop("read", mean("bytes_read"), mean("read")),
        hop("copy", mean("bytes_copied"), mean("loader_copying"),
            hidden_share(report.shares.copy * mean("paced_seconds"), mean("copying"))),
        hop("all_reduce", sent, reducing, hidden_share(report.shares.all_reduce * mean("paced_seconds"), reducing))}},
      {"roofline", nullptr}};
  const auto has_roof = [](const json& rank) { return rank.at("roof_operations") > 0 && rank.at("roof_bytes") > 0; };
  if (facts.work && std::all_of(all.begin(), all.end(), has_roof)) {
    details["roofline"] =
        roofline_of(*facts.work, {mean("roof_operations"), mean("roof_bytes")},
                    report.shares.compute * mean("typical_seconds") * static_cast<double>(totals.global_batch) /
                        static_cast<double>(totals.typical().samples));
  }
  return details;
}

}  // namespace

Report summarise(detail::Job& job, StepLog& log, const RunFacts& facts) {
  const StepTotals& totals = log.totals();
  Group& group = job.group();
  job.warn(totals.warnings);
  job.warn(facts.warnings);
  json own = timings_of(totals);
  own["rank"] = describe_rank(job, totals, facts);
  const json timeline = log.timeline().gather(job, facts.trace_file);
  const Roof roof = facts.work && totals.steps != 0 ? job.roof() : Roof{};
  own.update({{"roof_operations", roof.operations},
              {"roof_bytes", roof.bytes},
              {"cores", job.machine().count_cores(job.placement().cpus)}});
  const std::vector<json> all = group.exchange("the report", own);

  // The job is as fast as its slowest rank.
  const json& slowest = *std::max_element(
      all.begin(), all.end(), [](const json& a, const json& b) { return a.at("seconds") < b.at("seconds"); });
  Report report{.steps = log.progress().steps,
                .samples = totals.samples,
                .seconds = slowest.at("seconds"),
                .evaluation = facts.evaluation,
                .transport = job.transport(),
                .ring = job.ring(),
                .built_rings = job.built_rings(),
                .epochs = slowest.at("epochs"),
                .replayed_steps = totals.replayed,
                .fused = facts.execution.fused};
  std::set<std::string> hosts;
  for (const json& theirs : all) hosts.insert(report.ranks.emplace_back(theirs.at("rank")).host);
  if (totals.steps != 0) report.samples_per_second = static_cast<double>(report.samples) / report.seconds;
  if (totals.steady.samples != 0) {
    double seconds = 0;
    for (const json& theirs : all) seconds = std::max(seconds, theirs.at("steady_seconds").get<double>());
    report.steady_samples_per_second = static_cast<double>(totals.steady.samples) / seconds;
  }
  if (totals.has_loss) report.loss = log.progress().loss;
  report.weights_digest = report.ranks.front().weights_digest;
  report.shares = mean_shares(report.ranks);
  json details = details_of(report, totals, facts, all, slowest);
  details["timeline"] = timeline;
  details["host_order"] = job.host_order();
  details["cores_per_rank"] = std::min_element(all.begin(), all.end(), [](const json& a, const json& b) {
                                return a.at("cores") < b.at("cores");
                              })->at("cores");

  const json& loader = details["loader"];
  const double loading =
      loader["read"].get<double>() + loader["decode"].get<double>() + loader["transform"].get<double>();
  const Verdict verdict =
      judge(report.ranks,
            {.reading = loading > 0 ? loader["read"].get<double>() / loading : 1,
             .workers = totals.workers,
             .hosts = static_cast<int>(hosts.size()),
             .hosts_ordered = job.host_order() != "ranks",
             .compressed = details["gradient_bytes"].get<std::size_t>() < 3 * details["parameters"].get<std::size_t>(),
             .memory_bound = details["roofline"].is_null() ? std::nullopt
                                                           : std::optional(details["roofline"]["bound"] == "memory")});
  report.verdict = verdict.name;
  report.advice = totals.steps == 0 ? "" : verdict.advice;
  report.expected_gain = verdict.gain;
  report.slow_rank = verdict.slow_rank;
  report.details.json = details.dump();
  job.warn(faults_of(report));
  if (const std::string drift = drift_of(report); !drift.empty()) {
    job.warn({drift});
    job.fail_at_end(drift);
  }
  report.warnings = job.warnings();
  if (job.overrides().report && group.rank() == 0) {
    fmt::print("\n{}{}\n", kReportMarker, json::parse(to_json(report)).dump());
    std::fflush(stdout);
  }
  return report;
}

}  // namespace ringside
