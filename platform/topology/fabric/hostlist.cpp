#include "platform/topology/fabric/hostlist.hpp"

#include <fmt/core.h>

#include <cstdint>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {
namespace {

constexpr std::size_t kMaxDigits = 18;

struct Range {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::size_t width = 0;
};

/// Text, then a choice of numbers unless `ranges` is empty.
struct Piece {
  std::string_view text{};
  std::vector<Range> ranges{};
};

using Pattern = std::vector<Piece>;

[[noreturn]] void refuse(std::string_view list, const std::string& cause) {
  throw InputError(fmt::format("the host list '{}' {}", base::excerpt(list), cause));
}

Range parse_range(std::string_view list, std::string_view text) {
  const std::size_t dash = text.find('-');
  const std::string_view low = base::trim(text.substr(0, dash));
  const std::string_view high = dash == std::string_view::npos ? low : base::trim(text.substr(dash + 1));
  const auto first = base::parse_integer<std::uint64_t>(low);
  const auto last = base::parse_integer<std::uint64_t>(high);
  if (!first || !last || low.size() > kMaxDigits || high.size() > kMaxDigits) {
    refuse(list, fmt::format("has '{}' in brackets, where a range such as 1-4 belongs, with up to {} digits",
                             base::excerpt(text), kMaxDigits));
  }
  if (*first > *last) refuse(list, fmt::format("has the range {}, which runs backwards", text));
  return {*first, *last, low.size()};
}

/// Takes one name, with its brackets, off the front of `rest`.
Pattern take_pattern(std::string_view list, std::string_view& rest) {
  Pattern pattern;
  for (;;) {
    Piece& piece = pattern.emplace_back(Piece{.text = rest.substr(0, rest.find_first_of("[], \t\r\n"))});
    rest.remove_prefix(piece.text.size());
    if (rest.starts_with(']')) refuse(list, "has a ']' with no '['");
    if (!rest.starts_with('[')) return pattern;
    const std::size_t close = rest.find(']');
    if (close == std::string_view::npos) refuse(list, "has a '[' with no ']'");
    for (const std::string_view range : base::split(rest.substr(1, close - 1), ','))
      piece.ranges.push_back(parse_range(list, range));
    rest.remove_prefix(close + 1);
  }
}

double count_names(std::string_view list, const Pattern& pattern) {
  double names = 1;
  std::size_t length = 0;
  for (const Piece& piece : pattern) {
    double choices = piece.ranges.empty() ? 1 : 0;
    for (const Range& range : piece.ranges) choices += static_cast<double>(range.last - range.first) + 1;
    names *= choices;
    length += piece.text.size() + (piece.ranges.empty() ? 0 : piece.ranges.back().width);
  }
  if (length > kLongestName) refuse(list, fmt::format("has a name of over {} characters", kLongestName));
  return names;
}

void expand(const Pattern& pattern, std::size_t piece, const std::string& start, std::vector<std::string>& names) {
  const std::string text = start + std::string(pattern[piece].text);
  if (pattern[piece].ranges.empty()) names.push_back(text);
  for (const Range& range : pattern[piece].ranges) {
    for (std::uint64_t number = range.first; number <= range.last; ++number)
      expand(pattern, piece + 1, fmt::format("{}{:0{}}", text, number, range.width), names);
  }
}

/// A name's text, and the digits that end it.
std::pair<std::string_view, std::string_view> cut_number(std::string_view name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  if (digits == 0 || name.size() - digits > kMaxDigits) return {name, {}};
  return {name.substr(0, digits), name.substr(digits)};
}

}  // namespace

std::vector<std::string> expand_hostlist(std::string_view text) {
  const std::string list = base::with_plain_spaces(text);
  std::vector<Pattern> patterns;
  double count = 0;
  for (std::string_view rest = list; !rest.empty();) {
    if (std::string_view(", \t\r\n").find(rest.front()) != std::string_view::npos) {
      rest.remove_prefix(1);
      continue;
    }
    count += count_names(list, patterns.emplace_back(take_pattern(list, rest)));
    if (count > Fabric::kMaxHosts) refuse(list, fmt::format("has more names than the limit of {}", Fabric::kMaxHosts));
  }
  std::vector<std::string> names;
  names.reserve(static_cast<std::size_t>(count));
  for (const Pattern& pattern : patterns) expand(pattern, 0, "", names);
  return names;
}

std::string compress_hostlist(const std::vector<std::string>& names) {
  std::string list;
  for (std::size_t first = 0, end = 0; first < names.size(); first = end) {
    const std::string_view prefix = cut_number(names[first]).first;
    const auto digits = [&](std::size_t index) {
      return index < names.size() && cut_number(names[index]).first == prefix ? cut_number(names[index]).second : "";
    };
    std::string ranges;
    for (end = first; !digits(end).empty();) {
      const std::string_view low = digits(end);
      const std::size_t start = end;
      std::uint64_t number = base::parse_integer<std::uint64_t>(low).value_or(0);
      while (digits(++end) == fmt::format("{:0{}}", ++number, low.size())) continue;
      ranges += fmt::format("{}{}", start == first ? "" : ",", low);
      if (end - start > 1) ranges += fmt::format("-{}", digits(end - 1));
    }
    end = std::max(end, first + 1);
    list += (first == 0 ? "" : ",") + (end - first == 1 ? names[first] : fmt::format("{}[{}]", prefix, ranges));
  }
  return list;
}

std::string brief_hostlist(const std::vector<std::string>& names) {
  return base::excerpt(compress_hostlist(names), 200);
}

}  // namespace ringside::topology
