#pragma once

#include <string>
#include <utility>
#include <vector>

#include "platform/base/svg.hpp"

namespace ringside::base {

/// One HTML file that loads nothing, and fits a phone or a desktop. Any text may be passed: it is made safe to show.
class Page {
 public:
  /// `kind` goes above the title, and each of `details` below it.
  Page(const std::string& kind, const std::string& title, const std::vector<std::string>& details);

  /// A card, with a `note` that says how to read it. Two that are `half` stand side by side where there is room.
  XmlNode add_section(const std::string& title, const std::string& note = "", bool half = false);
  /// A card of conclusions, one for each paragraph.
  void add_summary(const std::vector<std::string>& paragraphs);
  /// A row of large figures, each with its meaning.
  void add_figures(const std::vector<std::pair<std::string, std::string>>& figures);

  [[nodiscard]] std::string finish() const;

 private:
  pugi::xml_document document_;
  XmlNode title_;
  XmlNode main_;
};

// These add to a section.

void add_note(XmlNode section, const std::string& text);
/// Names, each with its value. One without a value is left out.
void add_facts(XmlNode section, const std::vector<std::pair<std::string, std::string>>& facts);
/// The first row holds the headings.
void add_table(XmlNode section, const std::vector<std::vector<std::string>>& rows);
/// Colours, each with its meaning.
void add_legend(XmlNode section, const std::vector<std::pair<std::string, std::string>>& entries);
/// A holder for a picture that scrolls sideways rather than shrink.
XmlNode add_scrolling(XmlNode section);

/// The colours of a chart's data, its grid, and what is only for comparison.
constexpr const char* kChartInk = "#2563eb";
constexpr const char* kChartRule = "#e2e8f0";
constexpr const char* kChartFaint = "#94a3b8";

/// A chart's text. `style` may be "faint" or "strong".
void add_label(Svg& chart, double x, double y, const std::string& words, const char* anchor, const char* style = "");
/// A box with no outline.
void add_patch(Svg& chart, double x, double y, double width, double height, const char* fill, const std::string& tip,
               double radius = 0);

}  // namespace ringside::base
