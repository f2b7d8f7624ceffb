#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/predict/answer.hpp"

namespace ringside::predict {

/// The answers at every size that was asked for, beside what the report measured.
struct Curve {
  /// It has one or both.
  struct Point {
    std::optional<Answer> modelled{};
    std::optional<MeasuredPoint> measured{};
  };

  /// By the number of GPUs.
  std::map<int, Point> points{};
  /// The answer for the largest size.
  Answer largest{};
  /// "GPU" or "rank".
  std::string unit{};
  std::vector<std::string> warnings{};

  [[nodiscard]] bool has_measured() const;
};

/// Leaves out, with a warning, measured runs whose batch is not the one that is modelled at their size.
Curve trace_curve(const Question& question, std::vector<std::string> warnings);

/// A row for each point, after the headings.
std::vector<std::vector<std::string>> curve_rows(const Curve& curve);

std::string curve_json(const Curve& curve);
/// The largest size's lines, and then the curve if it has several points.
std::string curve_text(const Curve& curve);
/// For a question that has a workload.
std::string curve_html(const Question& question, const Curve& curve);

}  // namespace ringside::predict
