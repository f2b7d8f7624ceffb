#include "platform/base/svg.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

std::string pixels(double value) { return fmt::format("{:.9g}", value); }

XmlNode add_shape(XmlNode parent, const char* name, XmlAttributes defaults, XmlAttributes more) {
  XmlNode shape = add_element(parent, name, defaults);
  for (const auto& attribute : more) shape.remove_attribute(attribute.first);
  return set_attributes(shape, more);
}

}  // namespace

Svg::Svg()
    : root_(add_element(document_, "svg",
                        {{"xmlns", "http://www.w3.org/2000/svg"}, {"font-family", "monospace"}, {"font-size", "12"}})) {
  add_element(root_, "rect", {{"width", "100%"}, {"height", "100%"}, {"fill", "white"}});
  paths_ = add_element(root_, "g", {});
}

Svg::Svg(XmlNode parent, double width, double height, const char* description)
    : root_(add_element(
          parent, "svg",
          {{"viewBox", fmt::format("0 0 {} {}", width, height)}, {"role", "img"}, {"aria-label", description}})),
      paths_(root_) {}

XmlNode Svg::text(double x, double y, std::string_view words, XmlAttributes more) {
  const XmlNode element = add_shape(root_, "text", {{"x", pixels(x)}, {"y", pixels(y)}}, more);
  element.text() = printable(words).c_str();
  reach(x + width_of(words), y);
  return element;
}

XmlNode Svg::box(double x, double y, double width, double height, const char* fill, XmlAttributes more) {
  reach(x + width, y + height);
  return add_shape(root_, "rect",
                   {{"x", pixels(x)},
                    {"y", pixels(y)},
                    {"width", pixels(std::max(width, 0.0))},
                    {"height", pixels(height)},
                    {"rx", "5"},
                    {"fill", fill},
                    {"stroke", "#546e7a"}},
                   more);
}

XmlNode Svg::path(const std::string& commands, XmlAttributes more) {
  return add_shape(paths_, "path", {{"d", commands}, {"fill", "none"}, {"stroke", "#78909c"}}, more);
}

void Svg::add_tip(XmlNode element, std::string_view words) {
  add_element(element, "title", {}).text() = printable(words).c_str();
}

void Svg::reach(double x, double y) {
  right_ = std::max(right_, x);
  bottom_ = std::max(bottom_, y);
}

std::string Svg::finish() {
  constexpr double kMargin = 16;
  const std::string width = pixels(right_ + kMargin);
  const std::string height = pixels(bottom_ + kMargin);
  return xml_text(
      set_attributes(root_, {{"width", width}, {"height", height}, {"viewBox", "0 0 " + width + ' ' + height}}));
}

}  // namespace ringside::base
