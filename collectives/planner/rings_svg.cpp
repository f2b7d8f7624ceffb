#include <fmt/core.h>

#include "collectives/planner/ring_plan.hpp"
#include "platform/base/svg.hpp"
#include "platform/base/text.hpp"

namespace ringside::collectives {

std::string rings_svg(const RingPlan& plan, const std::vector<std::string>& labels, const std::string& caption) {
  constexpr int kLeft = 80;
  constexpr int kBox = 116;
  constexpr int kPitch = kBox + 26;
  constexpr int kRow = 52;
  base::Svg svg;
  int top = 26;
  for (const std::string_view line : base::split(base::trim(caption), '\n')) {
    svg.text(16, top, line);
    top += 18;
  }
  for (int number = 0; const RingPlan::Ring& ring : plan.rings) {
    svg.text(16, top + 18, fmt::format("Ring {}", number++));
    int x = kLeft;
    // Each box but the first has an arrow from the one before it.
    const auto add_box = [&](const std::string& label, const char* fill) {
      svg.box(x, top, kBox, 28, fill);
      svg.text(x + 6, top + 18, label);
      if (x > kLeft) svg.path(fmt::format("M{} {}H{}m-6 -4l6 4l-6 4", x - kPitch + kBox, top + 14, x));
      x += kPitch;
    };
    if (ring.nic_in) add_box(fmt::format("NIC{} in", *ring.nic_in), "#f3e5f5");
    for (const int place : ring.order) add_box(labels[place], "#c8e6c9");
    if (ring.nic_out) {
      add_box(fmt::format("NIC{} out", *ring.nic_out), "#f3e5f5");
    } else {  // An arrow back to the first box.
      svg.path(
          fmt::format("M{} {}v12H{}v-12m-4 6l4 -6l4 6", x - kPitch + kBox / 2 + 8, top + 28, kLeft + kBox / 2 - 8));
    }
    top += kRow;
  }
  return svg.finish();
}

}  // namespace ringside::collectives
