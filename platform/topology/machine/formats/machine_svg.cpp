#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "platform/base/svg.hpp"
#include "platform/topology/machine/formats/machine_tree.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"

namespace ringside::topology {
namespace {

using Kind = MachineTree::Kind;

constexpr int kMargin = 16;
constexpr int kGap = 28;
constexpr int kBoxHeight = 40;
constexpr int kRowHeight = 48;
constexpr int kHubGap = 120;
constexpr int kHubWidth = 150;
/// By `Kind`.
constexpr std::array kFills{"#eceff1", "#e3f2fd", "#bbdefb", "#fff8e1", "#c8e6c9", "#f3e5f5"};

bool is_device(const MachineTree& tree) { return tree.kind == Kind::kGpu || tree.kind == Kind::kNic; }

/// The tree runs from left to right, one column for each depth, with every device in the last.
class MachinePicture {
 public:
  explicit MachinePicture(const Machine& machine) : gpu_rows_(machine.gpus.size()) {
    const MachineTree tree = machine_tree(machine);
    measure(tree, 0);
    widths_.push_back(device_width_);
    draw(tree, 0);
    draw_links(machine);
  }

  std::string finish() { return svg_.finish(); }

 private:
  void measure(const MachineTree& tree, std::size_t depth) {
    if (!is_device(tree)) widths_.resize(std::max(widths_.size(), depth + 1));
    int& width = is_device(tree) ? device_width_ : widths_[depth];
    width = std::max(width, std::max(base::Svg::width_of(tree.title), base::Svg::width_of(tree.detail)) + 20);
    for (const MachineTree& child : tree.children) measure(child, depth + 1);
  }

  [[nodiscard]] int left_of(std::size_t column) const {
    int left = kMargin;
    for (std::size_t before = 0; before < column; ++before) left += widths_[before] + kGap;
    return left;
  }

  void box(int left, int middle, int width, const MachineTree& tree) {
    const int top = middle - kBoxHeight / 2;
    svg_.box(left, top, width, kBoxHeight, kFills[static_cast<std::size_t>(tree.kind)]);
    svg_.text(left + 10, middle + (tree.detail.empty() ? 4 : -4), tree.title, {{"font-weight", "bold"}});
    if (!tree.detail.empty()) svg_.text(left + 10, middle + 12, tree.detail);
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
    for (const auto& [x, y] : ends)
      svg_.path(fmt::format("M{} {}h{}V{}H{}", left + widths_[column], middle, kGap / 2, y, x));
    box(left, middle, widths_[column], tree);
    if (tree.gpu) gpu_rows_[*tree.gpu] = middle;
    return {left, middle};
  }

  /// A link between two GPUs is an arc, which is thicker for more links. The NVSwitches are one box.
  void draw_links(const Machine& machine) {
    const int edge = left_of(widths_.size()) - kGap;
    const int hub = kMargin + rows_ * kRowHeight / 2;
    int to_switches = 0;
    for (const GpuLink& link : machine.gpu_links) {
      const int from = gpu_rows_[link.from];
      const int to = link.to ? gpu_rows_[*link.to] : hub;
      const int bend = edge + (link.to ? 24 + std::abs(to - from) / 3 : kHubGap / 2);
      const double width = link.to ? std::min(6.0, 1.5 * link.count) : 2.0;
      const base::XmlNode path = svg_.path(
          fmt::format("M{0} {1}C{2} {1} {2} {3} {4} {3}", edge, from, bend, to, link.to ? edge : edge + kHubGap),
          {{"stroke", "#2e7d32"}, {"stroke-opacity", "0.7"}, {"stroke-width", fmt::format("{}", width)}});
      const std::string far_end = link.to ? fmt::format("GPU{}", *link.to) : "NVSwitch";
      base::Svg::add_tip(path, fmt::format("GPU{} to {}: {} links", link.from, far_end, link.count));
      svg_.reach(bend, to);
      if (!link.to) to_switches = std::max(to_switches, link.count);
    }
    if (to_switches == 0) return;
    box(edge + kHubGap, hub, kHubWidth, {Kind::kGpu, "NVSwitch", fmt::format("{} links per GPU", to_switches)});
  }

  base::Svg svg_;
  std::vector<int> widths_;
  int device_width_ = 0;
  int rows_ = 0;
  std::vector<int> gpu_rows_;
};

}  // namespace

std::string machine_svg(const Machine& machine) { return MachinePicture(machine).finish(); }

}  // namespace ringside::topology
