#include "tools/predict/curve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"

namespace ringside::predict {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

std::string as_percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

Row modelled_cells(const json& fields) {
  Row cells{fields.at("hosts").dump(), base::seconds_text(fields.at("allreduce_seconds"))};
  if (fields.at("efficiency").is_null()) return cells;
  const json& range = fields.at("efficiency_range");
  const json& speed = fields.at("samples_per_second");
  cells.insert(cells.end(),
               {base::seconds_text(fields.at("step_seconds")), speed.is_null() ? "-" : base::significant(speed),
                as_percent(fields.at("efficiency")),
                fmt::format("{:.1f}-{}", 100 * range.at("low").get<double>(), as_percent(range.at("high")))});
  return cells;
}

/// A scale of efficiency from 0 to 100%.
std::string bar_of(const Curve::Point& point) {
  constexpr int kWidth = 40;
  const auto column = [](double share) { return std::lround(kWidth * std::clamp(share, 0.0, 1.0)); };
  std::string bar(kWidth + 1, ' ');
  if (point.modelled) {
    const json& range = point.modelled->fields.at("efficiency_range");
    std::fill(bar.begin() + column(range.at("low")), bar.begin() + column(range.at("high")) + 1, '-');
    bar[column(point.modelled->fields.at("efficiency"))] = 'o';
  }
  if (point.measured) {
    char& mark = bar[column(point.measured->efficiency)];
    mark = mark == 'o' ? '*' : 'x';
  }
  return '|' + bar + '|';
}

}  // namespace

bool Curve::has_measured() const {
  return std::ranges::any_of(points, [](const auto& entry) { return entry.second.measured.has_value(); });
}

Curve trace_curve(const Question& question, std::vector<std::string> warnings) {
  Curve curve{.unit = question.clusters.front().unit(), .warnings = std::move(warnings)};
  for (const Cluster& cluster : question.clusters) {
    try {
      curve.points[cluster.gpus].modelled = curve.largest = answer_for(question, cluster);
    } catch (const InputError& error) {
      if (question.clusters.size() == 1) throw;
      throw InputError(fmt::format("on {}, {}", base::counted(cluster.gpus, curve.unit), error.what()));
    }
  }
  std::vector<int> left_out;
  for (const MeasuredPoint& run : question.job.measured) {
    const double batch = question.job.batch.value_or(0) * (question.step.strong ? 1 : run.ranks);
    if (std::abs(run.global_batch - batch) < 0.5) {
      curve.points[run.ranks].measured = run;
    } else {
      left_out.push_back(run.ranks);
    }
  }
  if (!left_out.empty() && question.clusters.size() > 1) {
    curve.warnings.push_back(
        fmt::format("measured runs are left out of the curve, since --scaling and --accumulate give another batch at "
                    "their size: {}",
                    fmt::join(left_out, ", ")));
  }
  for (const auto& [gpus, point] : curve.points) {
    if (!point.modelled || !point.measured) continue;
    const json& range = point.modelled->fields.at("efficiency_range");
    const double efficiency = std::min(1.0, point.measured->efficiency);
    if (gpus == 1 || (efficiency >= range.at("low") && efficiency <= range.at("high"))) continue;
    curve.warnings.push_back(fmt::format(
        "the measured {} on {} is outside the modelled range: that run had other hosts or settings, or a loss that the "
        "model lacks, such as shared cores or storage",
        as_percent(point.measured->efficiency), base::counted(gpus, curve.unit)));
  }
  return curve;
}

std::vector<Row> curve_rows(const Curve& curve) {
  Row headings{curve.unit + 's', "hosts", "all-reduce"};
  if (!curve.largest.fields.at("efficiency").is_null())
    headings.insert(headings.end(), {"step", "samples/s", "efficiency", "range"});
  const std::size_t modelled_columns = headings.size();
  if (curve.has_measured()) headings.insert(headings.end(), {"measured samples/s", "measured efficiency"});
  std::vector<Row> rows{headings};
  for (const auto& [gpus, point] : curve.points) {
    Row& row = rows.emplace_back(point.modelled ? modelled_cells(point.modelled->fields) : Row{});
    row.insert(row.begin(), std::to_string(gpus));
    row.resize(modelled_columns, "-");
    if (point.measured)
      row.insert(row.end(),
                 {base::significant(point.measured->samples_per_second), as_percent(point.measured->efficiency)});
    row.resize(headings.size(), "-");
  }
  return rows;
}

std::string curve_json(const Curve& curve) {
  json whole = curve.largest.fields;
  whole.update({{"curve", json::array()}, {"measured", json::array()}, {"warnings", curve.warnings}});
  for (const auto& [gpus, point] : curve.points) {
    if (point.modelled) whole["curve"].push_back(point.modelled->fields);
    if (!point.measured) continue;
    whole["measured"].push_back({{"gpus", gpus},
                                 {"samples_per_second", point.measured->samples_per_second},
                                 {"efficiency", point.measured->efficiency}});
  }
  return base::json_text(whole);
}

std::string curve_text(const Curve& curve) {
  std::string text = "Modelled, not measured\n";
  for (const auto& [label, rest] : curve.largest.lines) text += fmt::format("{:<14}{}\n", label, rest);
  if (curve.points.size() == 1 && !curve.has_measured()) return text;
  const std::vector<Row> rows = curve_rows(curve);
  base::Table table(rows.front());
  std::for_each(rows.begin() + 1, rows.end(), [&](const Row& row) { table.add(row); });
  text += '\n' + table.to_string();
  if (curve.largest.fields.at("efficiency").is_null()) return text;
  base::Table chart({curve.unit + 's', fmt::format("{:<20}{:<19}100%", "0%", "50%")});
  for (const auto& [gpus, point] : curve.points) chart.add({std::to_string(gpus), bar_of(point)});
  return fmt::format("{}\n{}o is the modelled efficiency, and --- its range{}\n", text, chart.to_string(),
                     curve.has_measured() ? "; x is a measured one, and * is both" : "");
}

}  // namespace ringside::predict
