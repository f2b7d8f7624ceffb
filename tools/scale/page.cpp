#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <sstream>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "tools/scale/charts.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using nlohmann::json;
using pugi::xml_node;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Ringside scaling report</title><style>
body { margin: 0; background: #f8fafc; color: #0f172a; font: 14px/1.5 system-ui, sans-serif }
main { max-width: 1120px; margin: auto; padding: 28px 20px; display: flex; flex-wrap: wrap; gap: 16px }
header { width: 100% } h1 { margin: 0; font-size: 24px } h2 { margin: 0 0 10px; font-size: 15px }
header p, .note { margin: 2px 0 0; color: #64748b; overflow-wrap: anywhere }
section { box-sizing: border-box; flex: 1 1 100%; min-width: 0; overflow-x: auto; padding: 16px 20px; background: white;
  border: 1px solid #e2e8f0; border-radius: 10px }
.half { flex-basis: 440px } .figure { flex-basis: 200px } .figure b { display: block; font-size: 26px }
.remarks { border-left: 4px solid #2563eb } .remarks p { margin: 2px 0; overflow-wrap: anywhere }
svg[viewBox] { width: 100%; font-size: 12px; fill: #334155 } .faint { fill: #64748b } .strong { font-weight: 600 }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin-top: 6px; color: #475569; font-size: 12px }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: 5px 6px; text-align: right; border-top: 1px solid #e2e8f0 } :is(th, td):first-child { text-align: left }
th { border: 0; color: #64748b; font-size: 12px; font-weight: 500 }
</style></head><body>
)";

xml_node add_text(xml_node parent, const char* name, const std::string& text, const char* style = "") {
  const xml_node element = base::add_element(parent, name, {{"class", style}});
  element.text() = base::printable(text).c_str();
  return element;
}

xml_node add_section(xml_node page, const std::string& title, const char* style = "") {
  const xml_node section = base::add_element(page, "section", {{"class", style}});
  if (!title.empty()) add_text(section, "h2", title);
  return section;
}

void add_legend(xml_node section, const std::vector<std::pair<const char*, const char*>>& entries) {
  const xml_node legend = base::add_element(section, "div", {{"class", "legend"}});
  for (const auto& [part, label] : entries) {
    xml_node entry = base::add_element(legend, "span", {});
    base::add_element(entry, "i", {{"style", fmt::format("background: {}", colour_of(part))}});
    entry.append_child(pugi::node_pcdata).set_value(label);
  }
}

void add_figures(xml_node page, const json& run) {
  const json& steps = run.at("report").at("step_seconds");
  const std::string ranks = "on " + base::counted(run.at("ranks"), "rank");
  for (const auto& [figure, meaning] : std::vector<std::pair<std::string, std::string>>{
           {fmt::format("{:.1f}%", 100 * run.at("efficiency").get<double>()), "scaling efficiency " + ranks},
           {base::significant(run.at("samples_per_second")),
            fmt::format("samples/s, {:.2f} times the smallest run", run.at("speedup").get<double>())},
           {base::significant(1e3 * steps.at("median").get<double>()) + " ms",
            fmt::format("median step; {} ms at the 99th percentile",
                        base::significant(1e3 * steps.at("p99").get<double>()))},
           {run.at("verdict"), "is what limits it"}}) {
    const xml_node section = add_section(page, "", "figure");
    add_text(section, "b", figure);
    add_text(section, "span", meaning, "note");
  }
}

void add_charts(xml_node page, const json& runs) {
  const json& report = runs.back().at("report");
  draw_curve(add_section(page, "Scaling, with the efficiency at each point", "half"), runs);
  const xml_node breakdown = add_section(page, "Where a step's time goes", "half");
  draw_breakdown(breakdown, runs);
  add_legend(breakdown, {{"compute", "compute"},
                         {"optimizer", "optimizer"},
                         {"input", "input"},
                         {"copy", "copy"},
                         {"all_reduce", "all-reduce"},
                         {"straggler", "straggler"},
                         {"other", "other"}});
  const xml_node timeline = add_section(page, "The last steps of the largest run");
  draw_timeline(timeline, report);
  add_legend(timeline, {{"compute", "forward and backward"},
                        {"optimizer", "optimizer"},
                        {"input", "waiting for input"},
                        {"copy", "copy"},
                        {"all_reduce", "waiting for gradients"},
                        {"bucket", "a bucket being reduced"}});
  const xml_node ring = add_section(page, "Its ring, over " + report.at("transport").get<std::string>());
  draw_ring(ring, report);
  for (const json& built : report.at("built_rings"))
    add_text(ring, "p", fmt::format("NCCL built {}", fmt::join(built.get<std::vector<int>>(), " > ")), "note");
}

}  // namespace

std::string scaling_html(const json& result) {
  pugi::xml_document document;
  const xml_node page = base::add_element(document, "main", {});
  const xml_node header = base::add_element(page, "header", {});
  add_text(header, "h1", "Ringside scaling report");
  add_text(header, "p", fmt::format("{}", fmt::join(result.at("command").get<std::vector<std::string>>(), " ")));
  const json& runs = result.at("runs");
  if (!runs.empty()) add_figures(page, runs.back());
  const xml_node remarks = add_section(page, "", "remarks");
  for (const std::string& remark : remarks_of(result)) add_text(remarks, "p", remark);
  if (!runs.empty()) add_charts(page, runs);
  for (const Sheet& sheet : sheets_of(result)) {
    const xml_node table = base::add_element(
        add_section(page, sheet.title, sheet.title.find("scaling") == std::string::npos ? "half" : ""), "table", {});
    for (const auto& cells : sheet.rows) {
      const xml_node row = base::add_element(table, "tr", {});
      for (const std::string& cell : cells) add_text(row, &cells == &sheet.rows.front() ? "th" : "td", cell);
    }
  }
  pugi::xml_document picture;
  picture.load_string(
      topology::machine_svg(topology::read_machine_json({"its machine", base::json_text(result.at("machine"))}))
          .c_str());
  add_section(page, "The host that launched it, " + result.at("host").get<std::string>())
      .append_copy(picture.document_element());
  std::ostringstream body;
  page.print(body, "", pugi::format_raw | pugi::format_no_empty_element_tags);
  return kHead + body.str() + "\n</body></html>\n";
}

}  // namespace ringside::scale
