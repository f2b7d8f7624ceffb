#include <fmt/core.h>

#include <algorithm>

#include "collectives/planner/ring_plan.hpp"
#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"

namespace ringside::collectives {

std::string rings_svg(const RingPlan& plan, const std::vector<std::string>& labels, const std::string& caption) {
  constexpr int kLeft = 80;
  constexpr int kBox = 116;
  constexpr int kPitch = kBox + 26;
  constexpr int kRow = 52;
  const auto px = [](int value) { return std::to_string(value); };
  pugi::xml_document document;
  const pugi::xml_node svg = base::add_element(
      document, "svg", {{"xmlns", "http://www.w3.org/2000/svg"}, {"font-family", "monospace"}, {"font-size", "12"}});
  base::add_element(svg, "rect", {{"width", "100%"}, {"height", "100%"}, {"fill", "white"}});
  const auto write = [&](int x, int y, const std::string& text) {
    base::add_element(svg, "text", {{"x", px(x)}, {"y", px(y)}}).text() = base::printable(text).c_str();
  };
  const auto draw = [&](const std::string& path) {
    base::add_element(svg, "path", {{"d", path}, {"fill", "none"}, {"stroke", "#546e7a"}});
  };
  int width = 0;
  int top = 8;
  for (const std::string_view line : base::split(base::trim(caption), '\n')) {
    write(16, top += 18, std::string(line));
    width = std::max(width, 32 + static_cast<int>(line.size()) * 73 / 10);
  }
  top += 20;
  for (int number = 0; const RingPlan::Ring& ring : plan.rings) {
    std::vector<std::pair<std::string, const char*>> stops;
    if (ring.nic_in) stops.emplace_back(fmt::format("NIC{} in", *ring.nic_in), "#f3e5f5");
    for (const int place : ring.order) stops.emplace_back(labels[place], "#c8e6c9");
    if (ring.nic_out) stops.emplace_back(fmt::format("NIC{} out", *ring.nic_out), "#f3e5f5");
    write(16, top + 18, fmt::format("Ring {}", number++));
    int x = kLeft;
    for (const auto& [label, fill] : stops) {
      base::add_element(svg, "rect",
                        {{"x", px(x)},
                         {"y", px(top)},
                         {"width", px(kBox)},
                         {"height", "28"},
                         {"rx", "5"},
                         {"fill", fill},
                         {"stroke", "#546e7a"}});
      write(x + 6, top + 18, label);
      if (x > kLeft) draw(fmt::format("M{} {}H{}m-6 -4l6 4l-6 4", x - kPitch + kBox, top + 14, x));
      x += kPitch;
    }
    if (!ring.nic_out)
      draw(fmt::format("M{} {}v12H{}v-12m-4 6l4 -6l4 6", x - kPitch + kBox / 2 + 8, top + 28, kLeft + kBox / 2 - 8));
    width = std::max(width, x);
    top += kRow;
  }
  return base::xml_text(base::set_attributes(svg, {{"width", px(width)}, {"height", px(top + 8)}}));
}

}  // namespace ringside::collectives
