#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "platform/base/date.hpp"
#include "platform/base/page.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "tools/predict/curve.hpp"

namespace ringside::predict {
namespace {

constexpr const char* kRangeColour = "#bfdbfe";
constexpr const char* kMeasuredColour = "#ea580c";

/// Efficiency against the number of GPUs, with equal room for each doubling.
class CurveChart {
 public:
  CurveChart(base::XmlNode section, const Curve& curve)
      : svg_(section, 520, 306, "Modelled efficiency and its range at each size, beside measured runs"),
        first_(curve.points.begin()->first),
        last_(curve.points.rbegin()->first) {
    for (const auto& [gpus, point] : curve.points) {
      if (point.measured) top_ = std::clamp(std::ceil(point.measured->efficiency * 4) / 4, top_, 4.0);
    }
    for (int step = 0; step <= std::lround(top_ * 4); step += top_ > 2 ? 2 : 1) {
      svg_.path(fmt::format("M{} {:.1f}H510", kLeft - 18, y(step / 4.0)), {{"stroke", base::kChartRule}});
      add_label(svg_, kLeft - 24, y(step / 4.0) + 4, fmt::format("{}%", 25 * step), "end", "faint");
    }
    add_label(svg_, 0, 15, "efficiency", "start", "faint");
    add_label(svg_, (kLeft + kRight) / 2, 300, curve.unit + 's', "middle", "faint");
  }

  void draw_model(const Curve& curve) {
    std::string line;
    std::string highs;
    std::string lows;
    for (const auto& [gpus, point] : curve.points) {
      if (!point.modelled) continue;
      const nlohmann::json& range = point.modelled->fields.at("efficiency_range");
      line += 'L' + place(gpus, point.modelled->fields.at("efficiency"));
      highs += 'L' + place(gpus, range.at("high"));
      lows.insert(0, 'L' + place(gpus, range.at("low")));
    }
    // The outline keeps a lone size's range in sight.
    svg_.path('M' + highs.substr(1) + lows + 'Z',
              {{"fill", kRangeColour}, {"stroke", kRangeColour}, {"stroke-width", "3"}, {"opacity", "0.7"}});
    svg_.path('M' + line.substr(1), {{"stroke", base::kChartInk}, {"stroke-width", "2.5"}});
  }

  void draw_target(double target) {
    svg_.path(fmt::format("M{} {:.1f}H510", kLeft - 18, y(target)),
              {{"stroke", base::kChartFaint}, {"stroke-width", "1.5"}, {"stroke-dasharray", "5 4"}});
  }

  void draw_points(const Curve& curve) {
    // From the right, so that the largest size always has its label.
    double labelled = HUGE_VAL;
    for (auto entry = curve.points.rbegin(); entry != curve.points.rend(); ++entry) {
      const auto& [gpus, point] = *entry;
      if (point.measured) mark(gpus, point.measured->efficiency, "measured", kMeasuredColour, 12, 0);
      if (point.modelled) mark(gpus, point.modelled->fields.at("efficiency"), "modelled", base::kChartInk, 8, 4);
      if (labelled - x(gpus) < 14 + 10 * std::log10(gpus * 10.0)) continue;
      labelled = x(gpus);
      add_label(svg_, x(gpus), kBottom + 20, std::to_string(gpus), "middle");
    }
  }

 private:
  static constexpr double kLeft = 74;
  static constexpr double kRight = 484;
  static constexpr double kTop = 34;
  static constexpr double kBottom = 258;

  [[nodiscard]] double x(int gpus) const {
    return kLeft + (kRight - kLeft) * (last_ == first_ ? 0.5 : std::log(gpus / first_) / std::log(last_ / first_));
  }
  [[nodiscard]] double y(double efficiency) const {
    return kBottom - (kBottom - kTop) * std::min(efficiency / top_, 1.0);
  }
  [[nodiscard]] std::string place(int gpus, double efficiency) const {
    return fmt::format("{:.1f} {:.1f}", x(gpus), y(efficiency));
  }

  void mark(int gpus, double efficiency, const char* kind, const char* colour, double size, double radius) {
    add_patch(svg_, x(gpus) - size / 2, y(efficiency) - size / 2, size, size, colour,
              fmt::format("{}: {:.1f}%, {}", gpus, 100 * efficiency, kind), radius);
  }

  base::Svg svg_;
  double first_;
  double last_;
  double top_ = 1;
};

}  // namespace

std::string curve_html(const Question& question, const Curve& curve) {
  const nlohmann::json& largest = curve.largest.fields;
  const std::string size = base::counted(largest.at("gpus"), curve.unit);
  base::Page page("Ringside prediction", fmt::format("Modelled scaling to {} on {} hosts", size, question.system),
                  {"Modelled, not measured, on " + base::date_in_words(base::date_text())});
  std::vector<std::string> findings{fmt::format(
      "On {}, training is modelled to be {:.1f} times as fast as on one, which is {:.1f}% of perfect scaling. {} The "
      "gradients are {} a step.",
      size, largest.at("speedup").get<double>(), 100 * largest.at("efficiency").get<double>(),
      question.step.strong ? "The same batch is divided among them (strong scaling)."
                           : "The batch grows with their number (weak scaling).",
      base::bytes_text(question.job.gradient_bytes))};
  for (const std::string& warning : curve.warnings) findings.push_back(fmt::format("Warning: {}.", warning));
  page.add_summary(findings);

  const base::XmlNode section =
      page.add_section("Efficiency at each size", "At 100%, twice the hardware trains twice as fast.", true);
  CurveChart chart(section, curve);
  chart.draw_model(curve);
  if (question.target) chart.draw_target(*question.target);
  chart.draw_points(curve);
  std::vector<std::pair<std::string, std::string>> legend{{base::kChartInk, "modelled"},
                                                          {kRangeColour, "the model's known error"}};
  if (curve.has_measured()) legend.emplace_back(kMeasuredColour, "measured");
  if (question.target) legend.emplace_back(base::kChartFaint, "the target");
  base::add_legend(section, legend);
  base::add_facts(page.add_section("The model of " + size,
                                   question.target ? "Each way to reach the target is tried alone." : "", true),
                  curve.largest.lines);
  base::add_table(page.add_section("Every size",
                                   "A figure is modelled unless its heading says otherwise. The all-reduce sums all "
                                   "the gradients in one piece."),
                  curve_rows(curve));
  return page.finish();
}

}  // namespace ringside::predict
