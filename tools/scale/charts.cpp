#include "tools/scale/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "platform/base/json.hpp"
#include "platform/base/page.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using base::kChartFaint;
using base::kChartInk;
using base::kChartRule;
using base::Svg;
using nlohmann::json;

/// For a picture that is shown no wider than `width`, and scrolls rather than be narrower than `least`.
pugi::xml_node holder_of_width(pugi::xml_node section, double width, double least) {
  return base::add_element(base::add_scrolling(section), "div",
                           {{"style", fmt::format("min-width: {:.0f}px; max-width: {:.0f}px", least, width)}});
}

/// Four or five round numbers from 0, of which the last is at least `highest`.
std::vector<double> ticks_to(double highest) {
  if (!(highest > 1e-9 && highest < 1e18)) highest = 1;
  const double magnitude = std::pow(10, std::floor(std::log10(highest / 5)));
  double step = magnitude;
  for (const double times : {2, 5, 10}) {
    if (step * 5 < highest) step = times * magnitude;
  }
  std::vector<double> ticks{0};
  while (ticks.back() < highest) ticks.push_back(step * static_cast<double>(ticks.size()));
  return ticks;
}

double step_milliseconds(const json& run) {
  return 1e3 * run.at("global_batch").get<double>() / run.at("samples_per_second").get<double>();
}

}  // namespace

const char* colour_of(std::string_view part, std::size_t place) {
  const std::map<std::string_view, const char*> colours{
      {"compute", "#3b82f6"}, {"optimizer", "#a5c8fd"}, {"input", "#f59e0b"},
      {"copy", "#10b981"},    {"copying", "#10b981"},   {"all_reduce", "#e11d48"},
      {"bucket", "#fda4af"},  {"straggler", "#8b5cf6"}, {"other", "#cbd5e1"}};
  if (colours.contains(part)) return colours.at(part);
  constexpr std::array kFurther{"#0f766e", "#a16207", "#d946ef", "#475569", "#84cc16", "#22d3ee"};
  return kFurther.at(place % kFurther.size());
}

void draw_curve(pugi::xml_node parent, const json& runs) {
  constexpr double kLeft = 62;
  constexpr double kRight = 470;
  constexpr double kTop = 34;
  constexpr double kBottom = 250;
  Svg svg(parent, 520, 296, "Samples per second against ranks, beside ideal scaling");
  const double first = runs.front().at("ranks");
  const double last = runs.back().at("ranks");
  const double each = runs.front().at("samples_per_second").get<double>() / first;
  double highest = each * last;
  for (const json& run : runs) highest = std::max(highest, run.at("fastest").get<double>());
  const std::vector<double> ticks = ticks_to(highest);
  const auto x = [&](double ranks) { return kLeft + (kRight - kLeft) * ranks / last; };
  const auto y = [&](double speed) { return kBottom - (kBottom - kTop) * speed / ticks.back(); };
  for (const double tick : ticks) {
    svg.path(fmt::format("M{} {:.1f}H{}", kLeft, y(tick), kRight + 20), {{"stroke", kChartRule}});
    add_label(svg, kLeft - 8, y(tick) + 4, base::with_prefix(tick, ""), "end", "faint");
  }
  add_label(svg, 0, 15, "samples/s", "start", "faint");
  add_label(svg, (kLeft + kRight) / 2, 290, "ranks", "middle", "faint");
  svg.path(fmt::format("M{} {}L{} {:.1f}", kLeft, kBottom, kRight, y(each * last)),
           {{"stroke", kChartFaint}, {"stroke-width", "1.5"}, {"stroke-dasharray", "5 4"}});
  add_label(svg, x(0.86 * last) - 10, y(each * last * 0.86) - 6, "ideal", "end", "faint");
  std::string path;
  for (const json& run : runs)
    path +=
        fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x(run.at("ranks")), y(run.at("samples_per_second")));
  svg.path(path, {{"stroke", kChartInk}, {"stroke-width", "2.5"}});
  for (double labelled = -100; const json& run : runs) {
    const double at = x(run.at("ranks"));
    const double height = y(run.at("samples_per_second"));
    svg.path(fmt::format("M{:.1f} {:.1f}V{:.1f}", at, y(run.at("slowest")), y(run.at("fastest"))),
             {{"stroke", kChartInk}, {"stroke-width", "1.5"}});
    const std::string speed = base::significant(run.at("samples_per_second"));
    add_patch(svg, at - 4.5, height - 4.5, 9, 9, kChartInk, run.at("ranks").dump() + " ranks: " + speed + " samples/s",
              4.5);
    if (at - labelled < 48) continue;
    labelled = at;
    add_label(svg, at, kBottom + 20, run.at("ranks").dump(), "middle");
    const bool fits_below = height + 20 < kBottom;
    add_label(svg, at + (fits_below ? 7 : 4), height + (fits_below ? 16 : -16),
              fmt::format("{:.0f}%", 100 * run.at("efficiency").get<double>()), fits_below ? "start" : "middle",
              "strong");
  }
}

void draw_breakdown(pugi::xml_node parent, const json& runs) {
  constexpr double kLeft = 100;
  constexpr double kWidth = 330;
  const double pitch = std::clamp(230.0 / static_cast<double>(runs.size()), 22.0, 64.0);
  const double bottom = 10 + pitch * static_cast<double>(runs.size());
  Svg svg(parent, 520, bottom + 44, "The parts of a step at each rank count");
  const std::vector<std::string> parts = parts_of(runs);
  double longest = 0;
  for (const json& run : runs) longest = std::max(longest, step_milliseconds(run));
  const std::vector<double> ticks = ticks_to(longest);
  for (const double tick : ticks) {
    const double at = kLeft + kWidth * tick / ticks.back();
    svg.path(fmt::format("M{:.1f} 4V{:.1f}", at, bottom), {{"stroke", kChartRule}});
    add_label(svg, at, bottom + 16, base::with_prefix(tick, ""), "middle", "faint");
  }
  add_label(svg, kLeft + kWidth / 2, bottom + 38, "milliseconds a step", "middle", "faint");
  for (double top = 10; const json& run : runs) {
    const double height = pitch * 0.62;
    double left = kLeft;
    for (std::size_t place = 0; const std::string& part : parts) {
      const double share = figure_of(run.at("report").at("shares"), part);
      if (std::isnan(share)) continue;
      const double width = kWidth * share * step_milliseconds(run) / ticks.back();
      add_patch(svg, left, top, width, height, colour_of(part, place++),
                fmt::format("{}: {:.1f}%", part_name(part), 100 * share));
      left += width;
    }
    add_label(svg, kLeft - 8, top + height / 2 + 4, base::counted(run.at("ranks"), "rank"), "end");
    add_label(svg, left + 6, top + height / 2 + 4, base::significant(step_milliseconds(run)) + " ms", "start",
              "strong");
    top += pitch;
  }
}

void draw_timeline(pugi::xml_node parent, const json& report) {
  constexpr double kLeft = 66;
  constexpr double kWidth = 980;
  constexpr double kPitch = 44;
  const json& spans = report.at("timeline");
  double first = 1e300;
  double last = -1e300;
  int ranks = 0;
  for (const json& span : spans) {
    // A copy may be far ahead of its step.
    if (span.at("part") != "copying") first = std::min(first, span.at("start").get<double>());
    last = std::max(last, span.at("start").get<double>() + span.at("seconds").get<double>());
    ranks = std::max(ranks, std::min(span.at("rank").get<int>(), 63) + 1);
  }
  const double bottom = 6 + kPitch * ranks;
  Svg svg(holder_of_width(parent, 1080, 900), 1080, bottom + 22, "When each rank computed, copied and reduced");
  for (const double tick : ticks_to(1e3 * (last - first))) {
    if (!(tick <= 1e3 * (last - first))) break;
    const double at = kLeft + kWidth * tick / 1e3 / (last - first);
    svg.path(fmt::format("M{:.1f} 0V{:.1f}", at, bottom), {{"stroke", kChartRule}});
    add_label(svg, at, bottom + 16, base::seconds_text(tick / 1e3), "middle", "faint");
  }
  for (int rank = 0; rank < ranks; ++rank)
    add_label(svg, kLeft - 8, 22 + kPitch * rank, fmt::format("rank {}", rank), "end");
  for (const json& span : spans) {
    const std::string part = span.at("part");
    const double start = span.at("start").get<double>() - first;
    const double seconds = span.at("seconds");
    const bool aside = part == "copying" || part == "bucket";
    if (start < 0) continue;
    add_patch(svg, kLeft + kWidth * start / (last - first), 6 + kPitch * span.at("rank").get<int>() + (aside ? 25 : 0),
              std::max(kWidth * seconds / (last - first) - 0.6, 0.6), aside ? 8 : 23, colour_of(part),
              fmt::format("step {}, {}: {} ms", span.at("step").dump(), part, base::significant(seconds * 1e3)));
  }
}

void draw_ring(pugi::xml_node parent, const json& report) {
  constexpr std::size_t kInARow = 6;
  constexpr std::size_t kMaxShown = 96;
  constexpr double kBox = 146;
  constexpr double kPitch = 174;
  constexpr double kRow = 100;
  const json& ring = report.at("ring");
  const std::size_t shown = std::min(ring.size(), kMaxShown);
  const std::size_t rows = (shown + kInARow - 1) / kInARow;
  const double width = 36 + kPitch * static_cast<double>(std::min(shown, kInARow));
  Svg svg(holder_of_width(parent, width, width * 0.85), width, kRow * static_cast<double>(rows) + 14,
          "The ranks in ring order, with their hosts, GPUs and cores");
  const auto corner = [](std::size_t place) {
    const std::size_t row = place / kInARow;
    return std::pair(28 + kPitch * static_cast<double>(place % kInARow), 24 + kRow * static_cast<double>(row));
  };
  const auto rank_at = [&](std::size_t place) -> const json& {
    return report.at("ranks").at(ring.at(place % ring.size()).get<std::size_t>());
  };
  for (std::size_t place = 0; place < shown; ++place) {
    const auto [x, y] = corner(place);
    const json& rank = rank_at(place);
    const std::string host = rank.at("host");
    const bool leaves_host = rank_at(place + 1).at("host") != host;
    const bool row_ends = place % kInARow + 1 == kInARow || place + 1 == shown;
    add_patch(svg, x - 8, y - 22, leaves_host || row_ends ? kBox + 16 : kPitch + 8, 84, "#f1f5f9", "", 8);
    if (place % kInARow == 0 || rank_at(place - 1).at("host") != host)
      add_label(svg, x, y - 7, base::excerpt(host, 20), "start", "faint");
    add_patch(svg, x, y, kBox, 54, "#dbeafe", host, 6);
    add_label(svg, x + 9, y + 17, fmt::format("rank {}", ring.at(place).dump()), "start", "strong");
    const std::string device =
        rank.at("gpu").is_null() ? rank.at("device").get<std::string>() : "GPU " + rank.at("gpu").get<std::string>();
    const json& node = rank.at("numa_node");
    const std::string cpus =
        (node.is_null() ? "" : "node " + node.dump() + ", ") + "CPUs " + rank.at("cpus").get<std::string>();
    svg.text(x + 9, y + 32, base::excerpt(device, 20));
    add_label(svg, x + 9, y + 47, base::excerpt(cpus, 16), "start", "faint");
  }
  // The arrow that closes the ring is drawn only if all of the ring is shown.
  const std::size_t arrows = shown == ring.size() ? shown : shown - 1;
  for (std::size_t place = 0; place < arrows && ring.size() > 1; ++place) {
    const auto [x, y] = corner(place);
    const auto [next_x, next_y] = corner((place + 1) % shown);
    const char* colour =
        rank_at(place + 1).at("host") != rank_at(place).at("host") ? colour_of("all_reduce") : kChartInk;
    const std::string way =
        next_x > x ? "" : fmt::format("h18V{}H{}V{}", y + 70, place + 1 == shown ? 4 : 11, next_y + 27);
    svg.path(fmt::format("M{} {}{}H{}m-6 -4l6 4l-6 4", x + kBox, y + 27, way, next_x),
             {{"stroke", colour}, {"stroke-width", "1.5"}});
  }
}

}  // namespace ringside::scale
