#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

std::string number(const json& value, int decimals = 0) {
  return fmt::format("{:.{}f}", value.get<double>(), decimals);
}
std::string percent(const json& share) {
  return share.is_null() ? "-" : fmt::format("{:.1f}%", share.get<double>() * 100);
}

/// An unknown one is empty.
std::string csv_figure(const json& parts, const std::string& part) {
  const double figure = figure_of(parts, part);
  return std::isnan(figure) ? "" : fmt::format("{:.4f}", figure);
}

Sheet by_part(const char* title, const char* note, const json& runs, std::size_t first,
              std::string (*cell)(const json& run, const std::string& part)) {
  const Row parts = parts_of(runs);
  Sheet sheet{title, {{"ranks"}}, note};
  for (const std::string& part : parts) sheet.rows[0].push_back(part_name(part));
  for (std::size_t index = first; index < runs.size(); ++index) {
    Row& row = sheet.rows.emplace_back(Row{number(runs.at(index).at("ranks"))});
    for (const std::string& part : parts) row.push_back(cell(runs.at(index), part));
  }
  return sheet;
}

std::set<std::string> hosts_of(const json& run) {
  std::set<std::string> hosts;
  for (const json& rank : run.at("report").at("ranks")) hosts.insert(rank.at("host").get<std::string>());
  return hosts;
}

/// A spreadsheet would run a cell that starts as a formula does.
std::string csv_text(const std::string& text) {
  std::string cell = text.find_first_of("=+-@") == text.find_first_not_of(' ') && !text.empty() ? "\"'" : "\"";
  for (const char c : base::printable(text)) cell += c == '"' ? "\"\"" : std::string(1, c);
  return cell + '"';
}

}  // namespace

std::vector<Sheet> sheets_of(const json& result) {
  const json& runs = result.at("runs");
  // One run says nothing of the noise.
  const auto if_repeated = [&](const std::string& cell) { return result.at("repeats") == 1 ? "-" : cell; };
  std::vector<Sheet> sheets{
      {fmt::format("{} scaling, with {} per rank; the median of {}", result.at("scaling") == "weak" ? "Weak" : "Strong",
                   base::counted(result.at("cores_per_rank"), "core"), base::counted(result.at("repeats"), "run")),
       {{"ranks", "hosts", "batch", "samples/s", "spread", "speed-up", "efficiency", "accuracy", "limited by"}},
       "The batch is a step's samples over all ranks. The spread is the gap between the fastest and the slowest "
       "repeat."}};
  for (const json& run : runs) {
    sheets[0].rows.push_back({number(run.at("ranks")), std::to_string(hosts_of(run).size()),
                              number(run.at("global_batch")), base::significant(run.at("samples_per_second")),
                              if_repeated(percent(run.at("spread"))), number(run.at("speedup"), 2),
                              percent(run.at("efficiency")), percent(run.at("report").at("accuracy")),
                              run.at("verdict")});
  }
  sheets.push_back(by_part("Where the time went", "Each part's share of a step, averaged over the ranks.", runs, 0,
                           [](const json& run, const std::string& part) {
                             return base::share_text(figure_of(run.at("report").at("shares"), part));
                           }));
  sheets.push_back(by_part("Points of efficiency lost", "Each row adds up to that run's shortfall from 100%.", runs, 1,
                           [](const json& run, const std::string& part) {
                             const double points = figure_of(run.at("points_lost"), part);
                             return std::isnan(points) ? "unknown" : number(std::round(points * 10) / 10 + 0.0, 1);
                           }));
  sheets.push_back({"What each feature is worth, on the most ranks",
                    {{"feature", "with", "without", "worth", "beyond the noise"}},
                    "Samples a second with and without the feature, and the ratio of the two."});
  for (const json& row : result.value("ablations", json()))
    sheets.back().rows.push_back({row.at("name"), base::significant(row.at("with")),
                                  base::significant(row.at("without")), number(row.at("worth"), 2),
                                  if_repeated(row.at("beyond_noise") == true ? "yes" : "no")});
  sheets.push_back(
      {"Tuning, on the most ranks",
       {{"setting", "value", "samples/s", "spread", "best"}},
       "A bucket is the most bytes of gradients that are sent at once. Workers are the threads that load data."});
  for (const json& row : result.value("tuning", json()))
    sheets.back().rows.push_back({row.at("setting"), number(row.at("value")),
                                  base::significant(row.at("samples_per_second")),
                                  if_repeated(percent(row.at("spread"))), row.at("best") == true ? "yes" : ""});
  sheets.push_back({"Against the saved result",
                    {{"ranks", "saved", "now", "ratio", "outcome"}},
                    "Samples a second in an earlier study, and in this one."});
  for (const json& row : result.value("comparison", json()))
    sheets.back().rows.push_back({number(row.at("ranks")), base::significant(row.at("saved")),
                                  base::significant(row.at("samples_per_second")), number(row.at("ratio"), 2),
                                  row.at("outcome")});
  std::erase_if(sheets, [](const Sheet& sheet) { return sheet.rows.size() == 1; });
  return sheets;
}

std::vector<std::string> remarks_of(const json& result) {
  std::vector<std::string> remarks;
  if (!result.at("runs").empty()) {
    const json& run = result.at("runs").back();
    const double gain = run.at("report").at("expected_gain");
    remarks.push_back(fmt::format("On {}, {}{}.", base::counted(run.at("ranks"), "rank"),
                                  run.at("report").at("advice").get<std::string>(),
                                  gain > 1 ? fmt::format(" (up to {:.2f} times as fast)", gain) : ""));
    if (const double points = figure_of(run.at("points_lost"), "compute"); points >= 10) {
      remarks.push_back(fmt::format("Compute itself costs {:.0f} points of efficiency: {}.", points,
                                    result.at("scaling") == "weak"
                                        ? "ranks slow each other through shared cores, caches, memory or power"
                                        : "a smaller batch on each rank runs less efficiently"));
    }
  }
  for (const json& failure : result.at("failures")) {
    const std::string with = failure.at("with");
    remarks.push_back(fmt::format("The run on {}{}{} failed: {}.", base::counted(failure.at("ranks"), "rank"),
                                  with.empty() ? "" : " with ", with, failure.at("cause").get<std::string>()));
  }
  for (const json& warning : result.at("warnings"))
    remarks.push_back(fmt::format("Warning: {}.", warning.get<std::string>()));
  return remarks;
}

std::string scaling_text(const json& result) {
  std::string text;
  for (const Sheet& sheet : sheets_of(result)) {
    base::Table table(sheet.rows.front());
    std::for_each(sheet.rows.begin() + 1, sheet.rows.end(), [&](const Row& row) { table.add(row); });
    text += sheet.title + '\n' + table.to_string() + '\n';
  }
  for (const std::string& remark : remarks_of(result)) text += base::printable(remark) + '\n';
  return text;
}

std::string scaling_csv(const json& result) {
  constexpr std::array kFields{"ranks", "global_batch", "samples_per_second", "spread", "speedup", "efficiency"};
  std::string text = fmt::format("{},{}_share,{}_points_lost,verdict,hosts,command", fmt::join(kFields, ","),
                                 fmt::join(kStepParts, "_share,"), fmt::join(kStepParts, "_points_lost,"));
  // These go last, so that every other column keeps its place.
  Row further = parts_of(result.at("runs"));
  further.erase(further.begin(), further.begin() + kStepParts.size());
  for (const std::string& part : further)
    text += fmt::format(",{},{}", csv_text(part + "_share"), csv_text(part + "_points_lost"));
  text += "\r\n";
  const std::string command = fmt::format("{}", fmt::join(result.at("command").get<Row>(), " "));
  for (const json& run : result.at("runs")) {
    for (const char* field : kFields) text += fmt::format("{:.6g},", run.at(field).get<double>());
    for (const json* parts : {&run.at("report").at("shares"), &run.at("points_lost")}) {
      for (const char* part : kStepParts) text += csv_figure(*parts, part) + ',';
    }
    text += fmt::format("{},{},{}", csv_text(run.at("verdict")),
                        csv_text(fmt::format("{}", fmt::join(hosts_of(run), " "))), csv_text(command));
    for (const std::string& part : further)
      text += fmt::format(",{},{}", csv_figure(run.at("report").at("shares"), part),
                          csv_figure(run.at("points_lost"), part));
    text += "\r\n";
  }
  return text;
}

}  // namespace ringside::scale
