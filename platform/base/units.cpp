#include "platform/base/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

/// Takes the number off the front of a text, and leaves its unit. NaN if there is none.
double take_number(std::string_view& text) {
  double value = 0;
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return NAN;
  text = trim(text.substr(end - text.data()));
  return value;
}

/// Takes K, M, G, T or P off the front of a unit, and gives its power.
int take_prefix(std::string_view& unit) {
  const std::size_t found = unit.empty() ? std::string_view::npos : std::string_view("kKmMgGtTpP").find(unit.front());
  if (found == std::string_view::npos) return 0;
  unit.remove_prefix(1);
  return static_cast<int>(found / 2 + 1);
}

std::optional<double> checked(bool is_known_unit, double value) {
  return is_known_unit && std::isfinite(value) && value >= 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const double value = take_number(text);
  return checked(text.empty(), value);
}

std::optional<double> parse_share(std::string_view text) {
  const double value = take_number(text);
  return checked(text.empty() || text == "%", text.empty() ? value : value / 100);
}

std::optional<double> parse_seconds(std::string_view text) {
  const double value = take_number(text);
  if (text == "ms") return checked(true, value / 1e3);
  if (text == "us") return checked(true, value / 1e6);
  return checked(text == "s" || text.empty(), value);
}

std::optional<double> parse_bytes(std::string_view text) {
  const double value = take_number(text);
  const int power = take_prefix(text);
  const std::string unit = lower_case(text);
  const bool is_binary = unit.empty() || (power > 0 && (unit == "i" || unit == "ib"));
  return checked(is_binary || unit == "b", std::round(value * std::pow(is_binary ? 1024 : 1000, power)));
}

std::optional<double> parse_rate(std::string_view text) {
  const double number = take_number(text);
  const double value = number * std::pow(1000, take_prefix(text));
  if (text.ends_with("/s") || text.ends_with("ps")) text.remove_suffix(2);
  const std::string unit = lower_case(text);
  if (text == "B" || unit == "byte") return checked(true, value);
  return checked(unit.empty() || unit == "b" || unit == "bit" || unit == "bits", value / 8);
}

std::string with_prefix(double value, const char* unit) {
  for (const char* prefix : {"", "k", "M", "G", "T"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}{}", value, prefix, unit);
    value /= 1000;
  }
  return fmt::format("{:.3g} P{}", value, unit);
}

std::string seconds_text(double seconds) {
  if (seconds >= 999.5) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995 || seconds == 0) return fmt::format("{:.3g} s", seconds);
  return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} us", seconds * 1e6);
}

std::string bytes_text(double bytes) { return with_prefix(bytes, "B"); }

std::string rate_text(double bytes_per_second) { return with_prefix(bytes_per_second * 8, "bit/s"); }

std::string share_text(double share) { return std::isnan(share) ? "unknown" : fmt::format("{:.1f}%", 100 * share); }

}  // namespace ringside::base
