#include "tools/scale/page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "platform/base/date.hpp"
#include "platform/base/json.hpp"
#include "platform/base/page.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "runtime/report/saved_report.hpp"
#include "tools/scale/charts.hpp"
#include "tools/scale/description.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using base::Page;
using nlohmann::json;

std::string text_in(const json& object, const char* name) {
  const json value = object.value(name, json());
  return value.is_null() ? "" : value.get<std::string>();
}

std::string date_line(const json& saved, const PageOptions& options) {
  if (const std::string date = text_in(saved, "date"); !date.empty()) return "Measured on " + base::date_in_words(date);
  if (options.file_date.empty()) return "The date of the run was not recorded";
  return fmt::format("From a file of {}; the run did not record its own date", base::date_in_words(options.file_date));
}

bool cannot_tell(const json& report) {
  return text_in(report, "verdict") == "unknown" || text_in(report, "cause") == "unknown";
}

std::string verdict_sentence(const json& report) {
  if (cannot_tell(report)) return "The measurements do not show what sets the pace.";
  const std::string verdict = text_in(report, "verdict");
  const std::string cause = text_in(report, "cause");
  const std::string meaning = meaning_of_verdict(verdict);
  return fmt::format("{}{}.", meaning.empty() ? "The verdict is " + verdict : meaning,
                     cause.empty() || verdict == "compute" ? "" : " (cause: " + part_name(cause) + ")");
}

void add_step_figures(Page& page, Facts figures, const json& saved, const Report& report) {
  figures.emplace_back(
      base::seconds_text(report.step_seconds.median),
      fmt::format("for a typical step; 99% take at most {}", base::seconds_text(report.step_seconds.p99)));
  if (cannot_tell(saved)) {
    figures.emplace_back("cannot tell", "what limits it");
  } else if (!report.verdict.empty()) {
    // "other" alone says nothing.
    const std::string cause = report.verdict == "other" ? part_name(text_in(saved, "cause")) : "";
    figures.emplace_back(cause.empty() ? report.verdict : cause, "is what limits it");
  }
  page.add_figures(figures);
}

/// With the last run's share of each part, and what the part is.
void add_breakdown(Page& page, const json& runs, const std::string& note, bool half) {
  const base::XmlNode section = page.add_section("Where a step's time goes", note, half);
  draw_breakdown(section, runs);
  Facts legend;
  for (const std::string& part : parts_of(runs)) {
    const std::string meaning = meaning_of_part(part);
    legend.emplace_back(colour_of(part, legend.size()),
                        fmt::format("{} {}{}{}", part_name(part),
                                    base::share_text(figure_of(runs.back().at("report").at("shares"), part)),
                                    meaning.empty() ? "" : ": ", meaning));
  }
  base::add_legend(section, legend);
}

void add_timeline_and_ring(Page& page, const json& report, const std::string& of_which) {
  if (!report.at("timeline").empty()) {
    const base::XmlNode timeline = page.add_section("The last steps" + of_which,
                                                    "Time runs to the right. A rank's thick bar is its main work, and "
                                                    "the thin one is what it did at the same time.");
    draw_timeline(timeline, report);
    base::add_legend(timeline, {{colour_of("compute"), "forward and backward"},
                                {colour_of("optimizer"), "optimizer"},
                                {colour_of("input"), "waiting for input"},
                                {colour_of("copy"), "copy"},
                                {colour_of("all_reduce"), "waiting for gradients"},
                                {colour_of("bucket"), "a bucket of gradients being summed"}});
  }
  if (report.at("ring").size() < 2) return;
  const base::XmlNode ring =
      page.add_section(fmt::format("The ring{}, over {}", of_which, text_in(report, "transport")),
                       "Each rank passes gradients to the next. A red arrow leads to another host.");
  draw_ring(ring, report);
  for (const json& built : report.at("built_rings"))
    base::add_note(ring, fmt::format("NCCL built {}", fmt::join(built.get<std::vector<int>>(), " > ")));
}

void add_ranks(Page& page, const json& shown, const Report& report) {
  const std::vector<std::string> parts = parts_of(json::array({{{"report", shown}}}));
  std::vector<std::vector<std::string>> rows{{"rank", "host", "GPU", "CPUs", "NUMA node"}};
  for (const std::string& part : parts) rows[0].push_back(part_name(part));
  for (std::size_t index = 0; const RankReport& rank : report.ranks) {
    rows.push_back({std::to_string(index), rank.host, rank.gpu.value_or("-"), base::excerpt(rank.cpus, 24),
                    rank.numa_node ? std::to_string(*rank.numa_node) : "-"});
    const json shares = shown.at("ranks").at(index++).value("shares", json::object());
    for (const std::string& part : parts) rows.back().push_back(base::share_text(figure_of(shares, part)));
  }
  base::add_table(page.add_section("Each rank", "Where it ran, and each part's share of its time."), rows);
}

/// With a default for every field that a saved report lacks, and with those that `Report` has no member for.
json completed(const json& saved, const Report& report) {
  json whole = saved;
  whole.update(json::parse(to_json(report)), true);
  for (std::size_t index = 0; index < report.ranks.size(); ++index) {
    json& rank = whole["ranks"][index];
    const json known = std::exchange(rank, saved.at("ranks").at(index));
    rank.update(known, true);
  }
  return whole;
}

std::string title_of_study(const json& result, Report& largest) {
  constexpr std::string_view kModel = "--model=";
  const auto command = result.at("command").get<std::vector<std::string>>();
  if (command.size() >= 2 && command[0] == "ringside" && command[1] == "train") {
    const auto named = std::ranges::find_if(command, [&](const std::string& word) { return word.starts_with(kModel); });
    largest.model = named == command.end() ? "mlp" : named->substr(kModel.size());
  }
  const json& runs = result.at("runs");
  if (runs.empty()) return "A study in which no run finished";
  const std::string from = runs.size() > 1 ? fmt::format("from {} to", runs.front().at("ranks").get<int>()) : "on";
  return fmt::format("Scaling {} {} {}", model_of(largest), from, devices_of(largest));
}

void add_findings(Page& page, const json& result, const Report& largest) {
  const json& runs = result.at("runs");
  std::vector<std::string> findings = remarks_of(result);
  if (runs.empty()) return page.add_summary(findings);
  const json& run = runs.back();
  const std::string ranks = base::counted(run.at("ranks"), "rank");
  const std::string efficiency = fmt::format("{:.1f}%", 100 * run.at("efficiency").get<double>());
  const std::string growth =
      fmt::format("Training on {} is {:.2f} times as fast as on {}, which is {} of perfect scaling. {} ", ranks,
                  run.at("speedup").get<double>(), runs.front().at("ranks").get<int>(), efficiency,
                  result.at("scaling") == "weak" ? "The batch grew with the ranks (weak scaling)."
                                                 : "The same batch was divided among them (strong scaling).");
  findings.insert(findings.begin(), (runs.size() > 1 ? growth : "") + verdict_sentence(run.at("report")));
  page.add_summary(findings);
  Facts figures{{base::significant(run.at("samples_per_second")), "samples a second on " + ranks}};
  if (runs.size() > 1) figures.insert(figures.begin(), {efficiency, "scaling efficiency on " + ranks});
  add_step_figures(page, figures, run.at("report"), largest);
}

}  // namespace

std::string scaling_html(const json& result, const PageOptions& options) {
  const json& runs = result.at("runs");
  Report largest = runs.empty() ? Report{} : report::read_report(runs.back().at("report"));
  const std::string title = title_of_study(result, largest);
  Page page("Ringside scaling report", options.title.empty() ? title : options.title, {date_line(result, options)});
  add_findings(page, result, largest);
  Facts workload = runs.empty() ? Facts{} : workload_of(largest);
  workload.emplace_back("Command",
                        fmt::to_string(fmt::join(result.at("command").get<std::vector<std::string>>(), " ")));
  if (!runs.empty()) base::add_facts(page.add_section("Hardware of the largest run", "", true), hardware_of(largest));
  base::add_facts(page.add_section("What it trained", "", true), workload);
  if (!runs.empty()) {
    draw_curve(page.add_section("Speed and efficiency",
                                "The dashed line is perfect scaling. A point has its share of that, and a bar from its "
                                "slowest repeat to its fastest.",
                                true),
               runs);
    add_breakdown(page, runs, "The percentages are those of the largest run.", true);
  }
  for (const Sheet& sheet : sheets_of(result))
    base::add_table(page.add_section(sheet.title, sheet.note, sheet.rows.front().size() <= 8), sheet.rows);
  if (!runs.empty()) add_timeline_and_ring(page, completed(runs.back().at("report"), largest), " of the largest run");
  pugi::xml_document picture;
  picture.load_string(
      topology::machine_svg(topology::read_machine_json({"its machine", base::json_text(result.at("machine"))}))
          .c_str());
  base::add_scrolling(page.add_section("The host that launched the study, " + text_in(result, "host")))
      .append_copy(picture.document_element());
  return page.finish();
}

std::string report_html(const json& saved, const PageOptions& options) {
  const Report report = report::read_report(saved);
  const json shown = completed(saved, report);
  const std::string title = fmt::format("Training {} on {}", model_of(report), devices_of(report));
  Page page("Ringside training report", options.title.empty() ? title : options.title, {date_line(saved, options)});
  const double speed = speed_of(shown);
  const bool has_trained = speed > 0;
  std::vector<std::string> findings{report.steps == report.first_step
                                        ? "The run took no step, so it has no speed."
                                        : "The run's samples could not be counted, so its speed is unknown."};
  if (has_trained) {
    findings = {fmt::format("The run trained on {} samples a second{}. {}", base::significant(speed),
                            report.steady_samples_per_second ? ", once it had warmed up" : "",
                            report.verdict.empty() ? "" : verdict_sentence(shown))};
  }
  if (!report.advice.empty()) {
    const double gain = report.expected_gain;
    findings.push_back(fmt::format("Advice: {}{}.", report.advice,
                                   gain > 1 ? fmt::format(" (up to {:.2f} times as fast)", gain) : ""));
  }
  for (const std::string& warning : report.warnings) findings.push_back(fmt::format("Warning: {}.", warning));
  page.add_summary(findings);
  if (has_trained) add_step_figures(page, {{base::significant(speed), "samples a second"}}, saved, report);
  base::add_facts(page.add_section("Hardware", "", true), hardware_of(report));
  base::add_facts(page.add_section("What it trained", "", true), workload_of(report));
  if (has_trained) {
    const json run{{"ranks", report.ranks.size()},
                   {"global_batch", report.global_batch},
                   {"samples_per_second", speed},
                   {"report", shown}};
    add_breakdown(page, json::array({run}), "The mean step, averaged over the ranks.", false);
  }
  add_timeline_and_ring(page, shown, "");
  add_ranks(page, shown, report);
  return page.finish();
}

}  // namespace ringside::scale
