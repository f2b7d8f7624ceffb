#include "runtime/report/report_json.hpp"

#include <cmath>

namespace ringside {
namespace {

using nlohmann::json;

constexpr int kReportVersion = 1;

json hop_json(const char* name, const Hop& hop) {
  return {{"name", name}, {"bytes", hop.bytes}, {"bytes_per_second", hop.bytes_per_second}, {"hidden", hop.hidden}};
}

json roofline_json(const std::optional<Roofline>& roofline) {
  if (!roofline) return nullptr;
  return {{"operations", roofline->operations},
          {"bytes", roofline->bytes},
          {"intensity", roofline->intensity()},
          {"peak_operations_per_second", roofline->peak_operations_per_second},
          {"peak_bytes_per_second", roofline->peak_bytes_per_second},
          {"operations_per_second", roofline->operations_per_second},
          {"bound", roofline->is_memory_bound() ? "memory" : "compute"}};
}

}  // namespace

void to_json(nlohmann::json& json, const Evaluation& evaluation) {
  json = {{"step", evaluation.step},
          {"samples", evaluation.samples},
          {"loss", evaluation.loss},
          {"accuracy", evaluation.accuracy},
          {"metrics", evaluation.metrics}};
}

void from_json(const nlohmann::json& json, Evaluation& evaluation) {
  const auto number = [](const nlohmann::json& value) { return value.is_null() ? NAN : value.get<double>(); };
  evaluation = {.samples = json.at("samples"),
                .loss = number(json.at("loss")),
                .accuracy = number(json.at("accuracy")),
                .step = json.at("step")};
  for (const auto& [name, value] : json.at("metrics").items()) evaluation.metrics[name] = number(value);
}

std::string to_json(const Report& report) {
  const auto& test = report.evaluation;
  const auto if_counted = [&](std::uint64_t samples) {
    return std::isnan(report.samples_per_second) ? json() : json(samples);
  };
  return base::json_text({{"version", kReportVersion},
                          {"steps", report.steps},
                          {"first_step", report.first_step},
                          {"skipped_steps", report.skipped_steps},
                          {"samples", if_counted(report.samples)},
                          {"skipped_samples", report.skipped_samples},
                          {"interrupted", report.interrupted},
                          {"seconds", report.seconds},
                          {"wall_seconds", report.wall_seconds},
                          {"samples_per_second", report.samples_per_second},
                          {"steady_samples_per_second", report.steady_samples_per_second},
                          {"step_seconds", report.step_seconds},
                          {"warm_up", report.warm_up},
                          {"replayed_steps", report.replayed_steps},
                          {"fused", report.fused},
                          {"tf32", report.tf32},
                          {"loss", report.loss},
                          {"accuracy", test ? json(test->accuracy) : json()},
                          {"evaluation_loss", test ? json(test->loss) : json()},
                          {"evaluated", test ? test->samples : 0},
                          {"metrics", test ? test->metrics : Metrics()},
                          {"evaluations", report.evaluations},
                          {"best_step", report.best_step},
                          {"stopped_early", report.stopped_early},
                          {"tokens_per_second", report.tokens_per_second},
                          {"hops",
                           {hop_json("read", report.hops.read), hop_json("copy", report.hops.copy),
                            hop_json("all_reduce", report.hops.all_reduce)}},
                          {"roofline", roofline_json(report.roofline)},
                          {"gradient_bytes", report.gradient_bytes()},
                          {"bucket_bytes", report.bucket_bytes},
                          {"parameters", report.parameters},
                          {"accumulation", report.accumulation},
                          {"global_batch", if_counted(report.global_batch)},
                          {"weights_digest", report.weights_digest},
                          {"shares", report.shares},
                          {"verdict", report.verdict},
                          {"cause", report.cause},
                          {"advice", report.advice},
                          {"expected_gain", report.expected_gain},
                          {"slow_rank", report.slow_rank},
                          {"loader", report.loader},
                          {"transport", report.transport},
                          {"ring", report.ring},
                          {"host_order", report.host_order},
                          {"built_rings", report.built_rings},
                          {"cores_per_rank", report.cores_per_rank},
                          {"epochs", report.epochs},
                          {"ranks", report.ranks},
                          {"timeline", report.timeline},
                          {"warnings", report.warnings},
                          {"date", report.date},
                          {"model", report.model}});
}

}  // namespace ringside
