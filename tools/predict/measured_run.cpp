#include "tools/predict/measured_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "platform/base/document.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"

namespace ringside::predict {
namespace {

constexpr int kReportVersion = 1;
constexpr const char* kRemedy = "make a new one with 'ringside train --json'";

class ReportReader {
 public:
  explicit ReportReader(const base::Source& source) : source_(source) {}

  [[noreturn]] void damaged(const base::Node& node, const std::string& cause) const {
    source_.refuse(std::max(1, node.line), fmt::format("the report is damaged: {}; {}", cause, kRemedy));
  }

  [[nodiscard]] const base::Node& field(const base::Node& holder, std::string_view name) const {
    if (holder.has(name)) return holder[name];
    source_.refuse(std::max(1, holder.line),
                   fmt::format("the report has no '{}{}{}', so it is damaged or from an older Ringside; {}", holder.key,
                               holder.key.empty() ? "" : ".", name, kRemedy));
  }

  [[nodiscard]] double number(const base::Node& node, std::string_view name, double low, double high) const {
    const auto value = base::parse_number(node.text);
    if (value && *value >= low && *value <= high) return *value;
    std::string given = node.text.empty() ? "null" : fmt::format("'{}'", base::excerpt(node.text));
    if (node.kind != base::Node::Kind::kScalar) given = "a list or an object";
    damaged(node, fmt::format("'{}' should be a number from {:g} to {:g}, not {}", name, low, high, given));
  }

  [[nodiscard]] double number_in(const base::Node& holder, std::string_view name, double low, double high) const {
    return number(field(holder, name), name, low, high);
  }

  [[nodiscard]] const base::Node& list_in(const base::Node& holder, std::string_view name) const {
    const base::Node& list = field(holder, name);
    if (!list.is_list() || list.items.empty()) damaged(list, fmt::format("'{}' should be a list, not empty", name));
    return list;
  }

 private:
  const base::Source& source_;
};

[[noreturn]] void refuse_as_other(const base::Source& source, const char* cause) {
  source.refuse(1, fmt::format("this is not the report of one training run, as {}; {}", cause, kRemedy));
}

base::Node read_document(const base::Source& source) {
  if (!base::trim(source.text()).starts_with('{')) refuse_as_other(source, "it is not a JSON object");
  std::vector<base::Node> documents = base::read_documents(source, [](std::string_view) { return true; });
  if (documents.size() != 1) refuse_as_other(source, "it has several documents");
  base::Node report = std::move(documents.front());
  if (!report.has("version")) refuse_as_other(source, "it has no 'version'");
  if (base::parse_integer(report["version"].text) != kReportVersion) {
    source.refuse(report["version"].line,
                  fmt::format("the report has version '{}', and this Ringside reads version {}; {}",
                              base::excerpt(report["version"].text), kReportVersion, kRemedy));
  }
  return report;
}

/// Only the last of a step's micro-batches overlaps the all-reduce. A scaling result's command may say how many they
/// are.
double micro_batches(const ReportReader& reader, const base::Node& document, const base::Node& report) {
  constexpr std::string_view kOption = "--accumulate=";
  if (!report["accumulation"].text.empty()) return reader.number_in(report, "accumulation", 1, 1e9);
  const std::vector<std::string> command = document["command"].texts();
  if (command.size() < 2 || command[0] != "ringside" || command[1] != "train") return 1;
  const auto given = std::ranges::find_if(command, [&](const std::string& word) { return word.starts_with(kOption); });
  return given == command.end() ? 1 : std::max(1, base::parse_integer(given->substr(kOption.size())).value_or(1));
}

/// `first_efficiency` is that of the first of them.
std::vector<MeasuredPoint> points_of(const ReportReader& reader, const base::Node& document, double first_efficiency) {
  std::vector<MeasuredPoint> points;
  const auto add = [&](const base::Node& run, double ranks) {
    const char* speed =
        run["steady_samples_per_second"].text.empty() ? "samples_per_second" : "steady_samples_per_second";
    MeasuredPoint& point =
        points.emplace_back(MeasuredPoint{static_cast<int>(ranks), reader.number_in(run, "global_batch", 1, 1e15),
                                          reader.number_in(run, speed, 1e-9, 1e15)});
    point.efficiency =
        first_efficiency * point.samples_per_second / point.ranks / (points[0].samples_per_second / points[0].ranks);
  };
  for (const base::Node& run : document["runs"].items) add(run, reader.number_in(run, "ranks", 1, Cluster::kMaxGpus));
  if (points.empty() && document.has("samples_per_second"))
    add(document, static_cast<double>(document["ranks"].items.size()));
  return points;
}

}  // namespace

MeasuredRun read_measured_run(const base::Source& source) {
  constexpr double kMax = 1e15;
  const ReportReader reader(source);
  const base::Node document = read_document(source);
  // A scaling result starts with its smallest run.
  const std::vector<base::Node>& runs = document["runs"].items;
  const base::Node& report = !runs.empty() && runs.front().has("report") ? runs.front()["report"] : document;
  if (!report.has("steps")) refuse_as_other(source, "it has no 'steps'");
  const double steps = reader.number_in(report, "steps", 1, kMax);
  const std::size_t ranks = reader.list_in(report, "ranks").items.size();
  MeasuredRun run{.gradient_bytes = reader.number_in(report, "gradient_bytes", 1, kMax),
                  .batch = reader.number_in(report, "global_batch", 1, kMax) / static_cast<double>(ranks)};

  const base::Node& first = report["ranks"].items.front();
  run.on_cpu = first.has("device") && first["device"].text == "cpu";

  const base::Node& buckets = reader.list_in(report, "bucket_bytes");
  double bytes = 0;
  for (const base::Node& bucket : buckets.items)
    bytes += run.workload.bucket_bytes.emplace_back(reader.number(bucket, buckets.key, 1, kMax));
  // Parameters are padded, in buckets, to 256 bytes.
  if (bytes < run.gradient_bytes * 0.99 || bytes > run.gradient_bytes * 1.01 + 65536) {
    reader.damaged(buckets, fmt::format("'bucket_bytes' add up to {:.0f}, and 'gradient_bytes' is {:.0f}", bytes,
                                        run.gradient_bytes));
  }

  const base::Node& times = reader.field(report, "step_seconds");
  const double median = reader.number_in(times, "median", 1e-9, 1e9);
  const double p99 = reader.number_in(times, "p99", median, 1e9);
  const base::Node& shares = reader.field(report, "shares");
  double sum = 0;
  const auto seconds_of = [&](std::string_view part) {
    // Rounding may leave a share that is a remainder just below 0.
    const base::Node& node = reader.field(shares, part);
    const bool is_rounding = node.text.starts_with('-') && base::parse_number(node.text.substr(1)).value_or(1) < 1e-6;
    const double share = is_rounding ? 0 : reader.number(node, part, 0, 1.03);
    sum += share;
    return share * median;
  };
  Workload& work = run.workload;
  const double compute = seconds_of("compute");
  const double input = seconds_of("input");
  work.backward_seconds = compute * Workload::kBackwardShare /
                          std::clamp(std::ceil(run.batch), 1.0, micro_batches(reader, document, report));
  work.batch_seconds = compute + input + seconds_of("copy");
  // Every other part that is the rank's own, whichever the report has, is taken not to grow with the batch.
  constexpr std::array<std::string_view, 5> kApart{"compute", "input", "copy", "all_reduce", "straggler"};
  for (const base::Node& share : shares.items) {
    if (!share.text.empty() && std::ranges::count(kApart, share.key) == 0) work.fixed_seconds += seconds_of(share.key);
  }
  double waits = 0;
  for (const char* part : {"all_reduce", "straggler"}) waits += seconds_of(part);
  if (std::abs(sum - 1) > 0.03) reader.damaged(shares, fmt::format("its 'shares' add up to {:.3f}, not 1", sum));
  if (work.batch_seconds < 1e-12) reader.damaged(shares, "its 'shares' have no time for the batch");

  // With fewer steps, the 99th percentile is a step of warming up. Over several ranks, it is the slowest rank's.
  constexpr double kEnoughSteps = 500;
  constexpr double kDeviationsAtP99 = 2.326;
  if (ranks == 1 && steps >= kEnoughSteps) work.jitter = (p99 / median - 1) / kDeviationsAtP99;
  if (ranks > 1) {
    run.warnings.push_back(fmt::format(
        "the report is of {} ranks, so one rank's step is estimated by leaving out {} of waiting for the others", ranks,
        base::seconds_text(waits)));
  }
  if (input > 0.1 * median)
    run.warnings.emplace_back("the measured run waited for input; more ranks on the same storage may wait longer");
  run.points = points_of(reader, document, work.seconds() / (work.seconds() + waits));
  return run;
}

}  // namespace ringside::predict
