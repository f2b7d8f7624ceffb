#include <fmt/format.h>

#include <array>
#include <cmath>

#include <ringside/report.hpp>

#include "platform/topology/table.hpp"
#include "platform/topology/text.hpp"
#include "runtime/report/report_json.hpp"

namespace ringside {
namespace {

constexpr int kReportVersion = 1;

std::string peak_memory(const RankReport& rank) {
  std::string text = fmt::format("{} MB", rank.peak_resident_bytes / 1'000'000);
  if (rank.peak_device_bytes) text += fmt::format(", GPU {} MB", *rank.peak_device_bytes / 1'000'000);
  return text;
}

std::string rank_table(const Report& report) {
  Table table({"rank", "host", "device", "cpus", "node", "pinned", "local pages", "peak memory"});
  for (std::size_t index = 0; index < report.ranks.size(); ++index) {
    const RankReport& rank = report.ranks[index];
    table.add({std::to_string(index), rank.host,
               rank.device == "cuda" ? fmt::format("{} {}", rank.device_name, rank.gpu.value_or("")) : rank.device,
               rank.cpus, rank.numa_node ? std::to_string(*rank.numa_node) : "unknown", rank.pinned ? "yes" : "no",
               rank.local_page_fraction ? fmt::format("{:.0f}%", *rank.local_page_fraction * 100) : "unknown",
               peak_memory(rank)});
  }
  return table.to_string();
}

std::string amount(double value, const char* unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P"};
  std::size_t prefix = 0;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes.at(prefix), unit);
}

std::string time_lines(const Report& report, const nlohmann::json& details) {
  if (report.seconds == 0 || !details.contains("hops")) return "";
  const TimeShares& share = report.shares;
  std::string text = fmt::format(
      "Step       median {} ms, 99th percentile {} ms\n"
      "Time       compute {:.1f}%, optimizer {:.1f}%, input {:.1f}%, copy {:.1f}%, all-reduce {:.1f}%, straggler "
      "{:.1f}%, other {:.1f}%\n",
      significant(details["step_seconds"]["median"].get<double>() * 1e3),
      significant(details["step_seconds"]["p99"].get<double>() * 1e3), share.compute * 100, share.optimizer * 100,
      share.input * 100, share.copy * 100, share.all_reduce * 100, share.straggler * 100, share.other * 100);
  for (std::size_t index = 0; const char* label : {"Read", "Copied", "Reduced"}) {
    const nlohmann::json& hop = details["hops"][index++];
    if (hop["bytes_per_second"].is_null()) continue;
    text += fmt::format(
        "{:11}{} a rank at {}{}\n", label, amount(hop["bytes"], "B"), amount(hop["bytes_per_second"], "B/s"),
        hop["hidden"].is_null() ? "" : fmt::format(", {:.0f}% hidden", hop["hidden"].get<double>() * 100));
  }
  if (const nlohmann::json& roofline = details["roofline"]; !roofline.is_null()) {
    text += fmt::format("Roofline   {}-bound at {} operations a byte; {} of a measured {}\n",
                        roofline["bound"].get<std::string>(), significant(roofline["intensity"]),
                        amount(roofline["operations_per_second"], "FLOP/s"),
                        amount(roofline["peak_operations_per_second"], "FLOP/s"));
  }
  return text;
}

std::string speed_line(const Report& report, const nlohmann::json& details) {
  if (!report.steady_samples_per_second || !details.contains("warm_up"))
    return fmt::format("Speed      {} samples/s\n", significant(report.samples_per_second));
  const nlohmann::json& warm_up = details["warm_up"];
  return fmt::format("Speed      {} samples/s, or {} with the warm-up of {} in {:.2f} s\n",
                     significant(*report.steady_samples_per_second), significant(report.samples_per_second),
                     counted(warm_up["steps"].get<std::uint64_t>(), "step"), warm_up["seconds"].get<double>());
}

/// Empty for a model that has only one way to run.
std::string path_line(const Report& report, const nlohmann::json& details) {
  const nlohmann::json tf32 = details.value("tf32", nlohmann::json());
  if (tf32.is_null() && report.replayed_steps == 0 && !report.fused) return "";
  std::string text = fmt::format("Path       {} layers, {} replayed", report.fused ? "fused" : "plain",
                                 counted(report.replayed_steps, "step"));
  if (!tf32.is_null()) text += tf32.get<bool>() ? ", TF32 on" : ", TF32 off";
  return text + '\n';
}

}  // namespace

std::string to_text(const Report& report) {
  const nlohmann::json details = nlohmann::json::parse(report.details.json);
  const std::uint64_t first_step = details.value("first_step", std::uint64_t{0});
  std::string text = fmt::format("Trained    {}, {}, in {:.2f} s{}\n", counted(report.steps - first_step, "step"),
                                 counted(report.samples, "sample"), report.seconds,
                                 first_step == 0 ? "" : fmt::format(", after resuming at step {}", first_step));
  text += speed_line(report, details) + path_line(report, details);
  if (report.loss) text += fmt::format("Loss       {:.4f} in the last step\n", *report.loss);
  if (const auto& test = report.evaluation) {
    const std::string share =
        std::isnan(test->accuracy) ? "unknown, on" : fmt::format("{:.2f}% of", test->accuracy * 100);
    text += fmt::format("Accuracy   {} {} samples, with loss {:.4f}\n", share, test->samples, test->loss);
  }
  text += time_lines(report, details);
  const std::string order = details.value("host_order", "ranks");
  if (report.ring.size() > 1) {
    text += fmt::format("Ring       {} over {}{}\n", fmt::join(report.ring, " > "), report.transport,
                        order == "ranks"   ? ""
                        : order == "slurm" ? ", by Slurm's topology"
                                           : ", by the fabric file");
  }
  for (const auto& ring : report.built_rings) text += fmt::format("NCCL built {}\n", fmt::join(ring, " > "));
  text += fmt::format("Weights    {}\n", report.weights_digest);
  for (const std::string& warning : report.warnings) text += fmt::format("Warning    {}\n", warning);
  text += '\n' + rank_table(report);
  if (report.advice.empty()) return text;
  text += fmt::format("\nLimited by {}\nAdvice     {}\n", report.verdict, report.advice);
  return report.expected_gain > 1 ? text + fmt::format("Gain       up to {:.2f} times as fast\n", report.expected_gain)
                                  : text;
}

std::string to_json(const Report& report) {
  const auto& test = report.evaluation;
  nlohmann::json fields = nlohmann::json::parse(report.details.json);
  fields.update({{"version", kReportVersion},
                 {"steps", report.steps},
                 {"samples", report.samples},
                 {"seconds", report.seconds},
                 {"samples_per_second", report.samples_per_second},
                 {"steady_samples_per_second", report.steady_samples_per_second},
                 {"replayed_steps", report.replayed_steps},
                 {"fused", report.fused},
                 {"loss", report.loss},
                 {"accuracy", test ? std::optional(test->accuracy) : std::nullopt},
                 {"evaluation_loss", test ? std::optional(test->loss) : std::nullopt},
                 {"evaluated", test ? test->samples : 0},
                 {"weights_digest", report.weights_digest},
                 {"shares", report.shares},
                 {"verdict", report.verdict},
                 {"advice", report.advice},
                 {"expected_gain", report.expected_gain},
                 {"slow_rank", report.slow_rank},
                 {"transport", report.transport},
                 {"ring", report.ring},
                 {"built_rings", report.built_rings},
                 {"epochs", report.epochs},
                 {"ranks", report.ranks},
                 {"warnings", report.warnings}});
  return json_text(fields);
}

}  // namespace ringside
