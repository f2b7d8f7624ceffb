#include <fmt/format.h>

#include <cmath>

#include <ringside/report.hpp>

#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "runtime/session/rank.hpp"

namespace ringside {
namespace {

std::string peak_memory(const RankReport& rank) {
  std::string text = fmt::format("{} MB", rank.peak_resident_bytes / 1'000'000);
  if (rank.peak_device_bytes) text += fmt::format(", GPU {} MB", *rank.peak_device_bytes / 1'000'000);
  return text;
}

std::string percent_or_unknown(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", *share * 100) : "unknown";
}

std::string rank_table(const Report& report) {
  base::Table table({"rank", "host", "device", "cpus", "node", "pinned", "local pages", "cpu wait", "peak memory"});
  for (std::size_t index = 0; index < report.ranks.size(); ++index) {
    const RankReport& rank = report.ranks[index];
    table.add({std::to_string(index), rank.host,
               rank.device == "cuda" ? fmt::format("{} {}", rank.device_name, rank.gpu.value_or("")) : rank.device,
               rank.cpus, rank.numa_node ? std::to_string(*rank.numa_node) : "unknown", rank.pinned ? "yes" : "no",
               percent_or_unknown(rank.local_page_fraction), percent_or_unknown(rank.cpu_wait_fraction),
               peak_memory(rank)});
  }
  return table.to_string();
}

std::string speed_line(const Report& report) {
  if (std::isnan(report.samples_per_second)) return "Speed      unknown\n";
  const std::string overall = base::significant(report.samples_per_second);
  if (!report.steady_samples_per_second) return fmt::format("Speed      {} samples/s\n", overall);
  return fmt::format("Speed      {} samples/s, or {} with the warm-up of {} in {:.2f} s\n",
                     base::significant(*report.steady_samples_per_second), overall,
                     base::counted(report.warm_up.steps, "step"), report.warm_up.seconds);
}

/// Empty for a model that has only one way to run.
std::string path_line(const Report& report) {
  if (!report.tf32 && report.replayed_steps == 0 && !report.fused) return "";
  std::string text = fmt::format("Path       {} layers, {} replayed", report.fused ? "fused" : "plain",
                                 base::counted(report.replayed_steps, "step"));
  if (report.tf32) text += *report.tf32 ? ", TF32 on" : ", TF32 off";
  return text + '\n';
}

std::string hop_line(const char* label, const Hop& hop) {
  if (!hop.bytes_per_second) return "";
  return fmt::format("{:11}{} a rank at {}{}\n", label, base::bytes_text(static_cast<double>(hop.bytes)),
                     base::with_prefix(*hop.bytes_per_second, "B/s"),
                     hop.hidden ? fmt::format(", {:.0f}% hidden", *hop.hidden * 100) : "");
}

std::string time_lines(const Report& report) {
  if (report.seconds == 0) return "";
  const TimeShares& share = report.shares;
  std::string text = fmt::format("Step       median {} ms, 99th percentile {} ms\n",
                                 base::significant(report.step_seconds.median * 1e3),
                                 base::significant(report.step_seconds.p99 * 1e3));
  text += fmt::format("Time       compute {}, optimizer {}, input {}, copy {}, all-reduce {}, straggler {}, other {}\n",
                      base::share_text(share.compute), base::share_text(share.optimizer), base::share_text(share.input),
                      base::share_text(share.copy), base::share_text(share.all_reduce),
                      base::share_text(share.straggler), base::share_text(share.other));
  text += hop_line("Read", report.hops.read) + hop_line("Copied", report.hops.copy) +
          hop_line("Reduced", report.hops.all_reduce);
  if (const auto& roofline = report.roofline) {
    text += fmt::format("Roofline   {}-bound at {} operations a byte; {} of a measured {}\n",
                        roofline->is_memory_bound() ? "memory" : "compute", base::significant(roofline->intensity()),
                        base::with_prefix(roofline->operations_per_second, "FLOP/s"),
                        base::with_prefix(roofline->peak_operations_per_second, "FLOP/s"));
  }
  return text;
}

std::string ring_lines(const Report& report) {
  if (report.ring.size() < 2) return "";
  std::string text = fmt::format("Ring       {} over {}", fmt::join(report.ring, " > "), report.transport);
  if (report.host_order == "slurm") text += ", by Slurm's topology";
  if (report.host_order == "fabric") text += ", by the fabric file";
  for (const auto& ring : report.built_rings) text += fmt::format("\nNCCL built {}", fmt::join(ring, " > "));
  return text + '\n';
}

std::string metrics_text(const Metrics& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics) {
    const std::string number = value == std::floor(value) ? fmt::format("{:.0f}", value) : fmt::format("{:.4f}", value);
    parts.push_back(fmt::format("{} {}", base::printable(name), std::isnan(value) ? "unknown" : number));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string best_line(const Report& report) {
  const Evaluation* best = report.best();
  if (best == nullptr) return "";
  return fmt::format("Best       step {}, of {}{}: {}\n", best->step,
                     base::counted(report.evaluations.size(), "validation"),
                     report.stopped_early ? " before an early stop" : "", to_text(*best));
}

}  // namespace

std::string to_text(const Evaluation& evaluation) {
  std::string text = fmt::format("loss {:.4f}", evaluation.loss);
  if (!std::isnan(evaluation.accuracy)) text += fmt::format(", accuracy {:.2f}%", evaluation.accuracy * 100);
  return evaluation.metrics.empty() ? text : text + ", " + metrics_text(evaluation.metrics);
}

std::string to_text(const Report& report) {
  std::string text = fmt::format(
      "Trained    {}, {}, in {:.2f} s{}\n", base::counted(report.steps - report.first_step, "step"),
      std::isnan(report.samples_per_second) ? "samples unknown" : base::counted(report.samples, "sample"),
      report.seconds, report.first_step == 0 ? "" : fmt::format(", after resuming at step {}", report.first_step));
  text += speed_line(report);
  if (report.tokens_per_second)
    text += fmt::format("Tokens     {} a second\n", base::significant(*report.tokens_per_second));
  text += path_line(report);
  if (report.loss) text += fmt::format("Loss       {:.4f} in the last step\n", *report.loss);
  if (const auto& test = report.evaluation) {
    const std::string share =
        std::isnan(test->accuracy) ? "unknown, on" : fmt::format("{:.2f}% of", test->accuracy * 100);
    text +=
        fmt::format("Accuracy   {} {}, with loss {:.4f}\n", share, base::counted(test->samples, "sample"), test->loss);
    if (!test->metrics.empty()) text += fmt::format("Metrics    {}\n", metrics_text(test->metrics));
  }
  text += best_line(report) + time_lines(report) + ring_lines(report);
  if (!report.weights_digest.empty()) text += fmt::format("Weights    {}\n", report.weights_digest);
  for (const std::string& warning : report.warnings) text += fmt::format("Warning    {}\n", warning);
  text += '\n' + rank_table(report);
  if (report.advice.empty()) return text;
  const bool has_cause = !report.cause.empty() && report.verdict != "compute";
  text += fmt::format("\nLimited by {}{}\nAdvice     {}\n", report.verdict, has_cause ? ": " + report.cause : "",
                      report.advice);
  if (report.expected_gain > 1) text += fmt::format("Gain       up to {:.2f} times as fast\n", report.expected_gain);
  return text;
}

void Context::print(const Report& report) const {
  if (rank() == 0) rank_->log.output(to_text(report));
}

}  // namespace ringside
