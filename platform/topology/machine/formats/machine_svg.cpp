#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "platform/base/xml.hpp"
#include "platform/topology/machine/formats/machine_tree.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"

namespace ringside::topology {
namespace {

using Kind = MachineTree::Kind;

constexpr int kMargin = 16;
constexpr int kGap = 28;
constexpr int kBoxHeight = 40;
constexpr int kRowHeight = 48;
constexpr const char* kLinkColour = "#2e7d32";
/// By `Kind`.
constexpr std::array kFills{"#eceff1", "#e3f2fd", "#bbdefb", "#fff8e1", "#c8e6c9", "#f3e5f5"};

bool is_device(const MachineTree& tree) { return tree.kind == Kind::kGpu || tree.kind == Kind::kNic; }

std::string px(int value) { return std::to_string(value); }

/// The tree runs from left to right, one column for each depth, with every device in the last.
class Picture {
 public:
  explicit Picture(const Machine& machine) : gpu_rows_(machine.gpus.size()) {
    const MachineTree tree = machine_tree(machine);
    measure(tree, 0);
    widths_.push_back(device_width_);
    svg_ = base::add_element(
        document_, "svg", {{"xmlns", "http://www.w3.org/2000/svg"}, {"font-family", "monospace"}, {"font-size", "12"}});
    base::add_element(svg_, "rect", {{"width", "100%"}, {"height", "100%"}, {"fill", "white"}});
    lines_ = base::add_element(svg_, "g", {{"fill", "none"}, {"stroke", "#78909c"}});
    draw(tree, 0);
    const int width = draw_links(machine) + kMargin;
    const int height = 2 * kMargin + rows_ * kRowHeight - (kRowHeight - kBoxHeight);
    svg_.append_attribute("width") = width;
    svg_.append_attribute("height") = height;
    svg_.append_attribute("viewBox") = fmt::format("0 0 {} {}", width, height).c_str();
  }

  [[nodiscard]] std::string text() const { return base::xml_text(svg_); }

 private:
  void measure(const MachineTree& tree, std::size_t depth) {
    if (!is_device(tree)) widths_.resize(std::max(widths_.size(), depth + 1));
    int& width = is_device(tree) ? device_width_ : widths_[depth];
    width = std::max(width, static_cast<int>(std::max(tree.title.size(), tree.detail.size())) * 73 / 10 + 20);
    for (const MachineTree& child : tree.children) measure(child, depth + 1);
  }

  [[nodiscard]] int left_of(std::size_t column) const {
    int left = kMargin;
    for (std::size_t before = 0; before < column; ++before) left += widths_[before] + kGap;
    return left;
  }

  void box(int left, int middle, int width, const MachineTree& tree) {
    base::add_element(svg_, "rect",
                      {{"x", px(left)},
                       {"y", px(middle - kBoxHeight / 2)},
                       {"width", px(width)},
                       {"height", px(kBoxHeight)},
                       {"rx", "5"},
                       {"fill", kFills[static_cast<std::size_t>(tree.kind)]},
                       {"stroke", "#546e7a"}});
    base::add_element(
        svg_, "text",
        {{"x", px(left + 10)}, {"y", px(middle + (tree.detail.empty() ? 4 : -4))}, {"font-weight", "bold"}})
        .text() = tree.title.c_str();
    if (!tree.detail.empty())
      base::add_element(svg_, "text", {{"x", px(left + 10)}, {"y", px(middle + 12)}}).text() = tree.detail.c_str();
  }

  /// Returns the middle of its box's left side.
  std::pair<int, int> draw(const MachineTree& tree, std::size_t depth) {
    std::vector<std::pair<int, int>> ends;
    ends.reserve(tree.children.size());
    for (const MachineTree& child : tree.children) ends.push_back(draw(child, depth + 1));
    const std::size_t column = is_device(tree) ? widths_.size() - 1 : depth;
    const int left = left_of(column);
    const int middle =
        ends.empty() ? kMargin + kBoxHeight / 2 + kRowHeight * rows_++ : (ends.front().second + ends.back().second) / 2;
    for (const auto& [x, y] : ends) {
      base::add_element(lines_, "path",
                        {{"d", fmt::format("M{} {}h{}V{}H{}", left + widths_[column], middle, kGap / 2, y, x)}});
    }
    box(left, middle, widths_[column], tree);
    if (tree.gpu) gpu_rows_[*tree.gpu] = middle;
    return {left, middle};
  }

  /// Returns the right edge of the picture.
  int draw_links(const Machine& machine) {
    const int edge = left_of(widths_.size()) - kGap;
    const int hub = kMargin + rows_ * kRowHeight / 2;
    int right = edge;
    int to_switches = 0;
    for (const GpuLink& link : machine.gpu_links) {
      const int from = gpu_rows_[link.from];
      const int to = link.to ? gpu_rows_[*link.to] : hub;
      const int reach = link.to ? 24 + std::abs(to - from) / 3 : 120;
      const std::string curve =
          link.to ? fmt::format("M{0} {1}C{2} {1} {2} {3} {0} {3}", edge, from, edge + reach, to)
                  : fmt::format("M{0} {1}C{2} {1} {2} {3} {4} {3}", edge, from, edge + reach / 2, to, edge + reach);
      const base::XmlNode path =
          base::add_element(lines_, "path",
                            {{"d", curve},
                             {"stroke", kLinkColour},
                             {"stroke-opacity", "0.7"},
                             {"stroke-width", fmt::format("{:.1f}", link.to ? std::min(6.0, 1.5 * link.count) : 2.0)}});
      base::add_element(path, "title", {}).text() =
          fmt::format("GPU{} to {}: {} links", link.from, link.to ? fmt::format("GPU{}", *link.to) : "NVSwitch",
                      link.count)
              .c_str();
      right = std::max(right, edge + reach);
      if (!link.to) to_switches = std::max(to_switches, link.count);
    }
    if (to_switches == 0) return right;
    constexpr int kHubWidth = 150;
    box(edge + 120, hub, kHubWidth, {Kind::kGpu, "NVSwitch", fmt::format("{} links per GPU", to_switches)});
    return std::max(right, edge + 120 + kHubWidth);
  }

  pugi::xml_document document_;
  base::XmlNode svg_;
  base::XmlNode lines_;
  std::vector<int> widths_;
  int device_width_ = 0;
  int rows_ = 0;
  std::vector<int> gpu_rows_;
};

}  // namespace

std::string machine_svg(const Machine& machine) { return Picture(machine).text(); }

}  // namespace ringside::topology
