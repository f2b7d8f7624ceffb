#include "platform/base/page.hpp"

#include <fmt/format.h>

#include <sstream>

#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><style>
body { margin: 0; background: #f8fafc; color: #0f172a; font: 14px/1.5 system-ui, sans-serif }
main { max-width: 1120px; margin: auto; padding: 28px 20px; display: flex; flex-wrap: wrap; gap: 16px }
header { width: 100% } h1 { margin: 0; font-size: 26px; line-height: 1.25 } h2 { margin: 0 0 6px; font-size: 16px }
h1, h2, p, dd { overflow-wrap: anywhere } header p, .note { margin: 2px 0; color: #55657c } .note { font-size: 13px }
.kind { color: #2563eb; font-weight: 600 }
section { box-sizing: border-box; flex: 1 1 100%; min-width: 0; padding: 16px 20px; background: white;
  border: 1px solid #e2e8f0; border-radius: 10px }
.half { flex-basis: 480px } .figures { width: 100%; display: flex; flex-wrap: wrap; gap: inherit }
.figures section { flex-basis: 140px; min-width: min-content } .figures b { display: block; font-size: 24px; line-height: 1.3 }
.summary { border-left: 4px solid #2563eb; font-size: 15px } .summary p { margin: 6px 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 4px 18px; margin: 8px 0 0 }
dt { color: #55657c } dd { margin: 0 } dd span { display: inline-block }
section > svg { display: block; width: 100%; max-width: 640px; margin: 10px auto 0 }
svg[role] { font-size: 12px; fill: #334155 } .faint { fill: #55657c } .strong { font-weight: 600 }
.scrolls { margin-top: 8px; overflow-x: auto; background: linear-gradient(to left, white 30px, #fff0) right / 60px
  100% no-repeat local, linear-gradient(to left, #94a3b8aa, #fff0) right / 16px 100% no-repeat }
.scrolls svg { display: block }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin-top: 6px; color: #475569; font-size: 12px }
.legend span { display: flex; align-items: baseline }
.legend i { flex: none; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 6px; text-align: right; border-top: 1px solid #e2e8f0; white-space: nowrap }
th { border: 0; color: #55657c; font-size: 12px; font-weight: 500 }
:is(th, td):first-child { position: sticky; left: 0; background: white; text-align: left }
@media (max-width: 520px) {
  main { padding: 16px 10px; gap: 10px } section { padding: 12px } h1 { font-size: 21px } .figures b { font-size: 20px }
  section > svg[role] { font-size: 17px } table { font-size: 13px } dl { column-gap: 12px }
}
</style>)";

XmlNode add_words(XmlNode parent, const char* name, const std::string& text, const char* style = nullptr) {
  const XmlNode element = add_element(parent, name, {});
  if (style != nullptr) set_attributes(element, {{"class", style}});
  element.text() = printable(text).c_str();
  return element;
}

}  // namespace

Page::Page(const std::string& kind, const std::string& title, const std::vector<std::string>& details)
    : title_(add_words(document_, "title", title + " - " + kind)), main_(add_element(document_, "main", {})) {
  const XmlNode header = add_element(main_, "header", {});
  add_words(header, "p", kind, "kind");
  add_words(header, "h1", title);
  for (const std::string& detail : details) add_words(header, "p", detail);
}

XmlNode Page::add_section(const std::string& title, const std::string& note, bool half) {
  const XmlNode section = add_element(main_, "section", {{"class", half ? "half" : ""}});
  add_words(section, "h2", title);
  if (!note.empty()) add_note(section, note);
  return section;
}

void Page::add_summary(const std::vector<std::string>& paragraphs) {
  const XmlNode section = add_element(main_, "section", {{"class", "summary"}});
  for (const std::string& paragraph : paragraphs) add_words(section, "p", paragraph);
}

void Page::add_figures(const std::vector<std::pair<std::string, std::string>>& figures) {
  const XmlNode row = add_element(main_, "div", {{"class", "figures"}});
  for (const auto& [figure, meaning] : figures) {
    const XmlNode section = add_element(row, "section", {});
    add_words(section, "b", figure);
    add_note(section, meaning);
  }
}

std::string Page::finish() const {
  const auto html = [](XmlNode node) {
    std::ostringstream text;
    node.print(text, "", pugi::format_raw | pugi::format_no_empty_element_tags);
    return text.str();
  };
  return kPageHead + html(title_) + "</head><body>\n" + html(main_) + "\n</body></html>\n";
}

void add_note(XmlNode section, const std::string& text) { add_words(section, "p", text, "note"); }

void add_facts(XmlNode section, const std::vector<std::pair<std::string, std::string>>& facts) {
  const XmlNode list = add_element(section, "dl", {});
  for (const auto& [name, value] : facts) {
    if (value.empty()) continue;
    add_words(list, "dt", name);
    if (value.find("--") == std::string::npos) {
      add_words(list, "dd", value);
      continue;
    }
    // A browser would break a line after an option's dashes.
    XmlNode words = add_element(list, "dd", {});
    for (const std::string_view word : split(value, ' ')) {
      add_words(words, "span", std::string(word));
      words.append_child(pugi::node_pcdata).set_value(" ");
    }
  }
}

void add_table(XmlNode section, const std::vector<std::vector<std::string>>& rows) {
  const XmlNode table = add_element(add_scrolling(section), "table", {});
  for (const auto& cells : rows) {
    const XmlNode row = add_element(table, "tr", {});
    for (const std::string& cell : cells) add_words(row, &cells == &rows.front() ? "th" : "td", cell);
  }
}

void add_legend(XmlNode section, const std::vector<std::pair<std::string, std::string>>& entries) {
  const XmlNode legend = add_element(section, "div", {{"class", "legend"}});
  for (const auto& [colour, meaning] : entries) {
    XmlNode entry = add_element(legend, "span", {});
    add_element(entry, "i", {{"style", "background: " + colour}});
    entry.append_child(pugi::node_pcdata).set_value(printable(meaning).c_str());
  }
}

XmlNode add_scrolling(XmlNode section) { return add_element(section, "div", {{"class", "scrolls"}}); }

void add_label(Svg& chart, double x, double y, const std::string& words, const char* anchor, const char* style) {
  chart.text(x, y, words, {{"text-anchor", anchor}, {"class", style}});
}

void add_patch(Svg& chart, double x, double y, double width, double height, const char* fill, const std::string& tip,
               double radius) {
  const XmlNode box = chart.box(x, y, width, height, fill, {{"rx", fmt::to_string(radius)}, {"stroke", "none"}});
  if (!tip.empty()) Svg::add_tip(box, tip);
}

}  // namespace ringside::base
