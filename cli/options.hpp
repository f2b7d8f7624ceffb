#pragma once

// Options that check their values and store them in place. The target's value on entry is shown as the default.
// CLI11's own conversions are not used, since they read 010 as 8, -1 as 2^64 - 1, and 0 as an enum's first name.

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/base/units.hpp"

namespace ringside::cli {

/// The values of a choice, by their names.
template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

/// A kind of number, with its units and its range.
struct Quantity {
  const char* placeholder;
  std::optional<double> (*parse)(std::string_view);
  double min;
  double max;
  const char* expected;
};

constexpr Quantity kNumber{"X", base::parse_number, 0, std::numeric_limits<double>::max(), "a number, 0 or more"};
constexpr Quantity kTimeout{"X", base::parse_number, std::numeric_limits<double>::min(), kNumber.max,
                            "a number of seconds above 0"};
constexpr Quantity kBufferSize{"SIZE", base::parse_bytes, 1, 0x1p40,
                               "a size from 1 byte to 1024G, such as 4096, 64K or 2.6GB"};

/// `read` stores the option's value, and returns false if it is not what is `expected`.
inline CLI::Option* add_checked(CLI::App& app, const std::string& name, const std::string& placeholder,
                                const std::string& help, const std::string& expected,
                                const std::function<bool(const std::string&)>& read) {
  const std::string long_names = name.starts_with('-') ? name.substr(name.find("--")) : name;
  const auto store = [=](const std::string& text) {
    if (!read(text)) throw InputError(fmt::format("{} takes {}, not '{}'", long_names, expected, text));
  };
  return app.add_option_function<std::string>(name, store, help)->type_name(placeholder);
}

/// Lets an option be given several times, and has `read` called for each.
inline CLI::Option* add_repeated(CLI::App& app, const std::string& name, const std::string& placeholder,
                                 const std::string& help, const std::string& expected,
                                 const std::function<bool(const std::string&)>& read) {
  const auto store = [=](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      if (!read(text)) throw InputError(fmt::format("{} takes {}, not '{}'", name, expected, text));
    }
    return true;
  };
  return app.add_option(name, store, help)->type_name(placeholder)->take_all();
}

/// For a string or a path, which may not be empty.
template <class Text>
CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& placeholder, Text& target,
                      const std::string& help) {
  const auto read = [&target](const std::string& text) {
    target = text;
    return !text.empty();
  };
  return add_checked(app, name, placeholder, help, "a value", read)->default_str(target);
}

/// For an integer or an optional one. A target that starts below `min` stands for "not given".
template <class Target>
CLI::Option* add_integer(CLI::App& app, const std::string& name, int min, Target& target, const std::string& help) {
  using Integer = typename decltype(std::optional(target))::value_type;
  const auto read = [min, &target](const std::string& text) {
    const auto number = base::parse_integer<Integer>(text);
    if (number) target = *number;
    return number && std::cmp_greater_equal(*number, min);
  };
  CLI::Option* option = add_checked(app, name, "N", help, fmt::format("a whole number, {} or more", min), read);
  if (const std::optional<Integer> start = target; start && std::cmp_greater_equal(*start, min))
    option->default_str(std::to_string(*start));
  return option;
}

/// For a number, an optional one, or a duration in seconds.
template <class Target>
CLI::Option* add_quantity(CLI::App& app, const std::string& name, const Quantity& kind, Target& target,
                          const std::string& help) {
  const auto read = [kind, &target](const std::string& text) {
    const std::optional<double> number = kind.parse(text);
    if (!number || *number < kind.min || *number > kind.max) return false;
    target = static_cast<Target>(*number);
    return true;
  };
  CLI::Option* option = add_checked(app, name, kind.placeholder, help, kind.expected, read);
  if constexpr (std::is_arithmetic_v<Target>) option->default_str(fmt::to_string(target));
  if constexpr (requires { target.count(); }) option->default_str(fmt::to_string(target.count()));
  return option;
}

/// Empty if the value is not among the choices.
template <class Value>
std::string name_in(const Choices<Value>& choices, const Value& value) {
  const auto found = std::find_if(choices.begin(), choices.end(), [&](const auto& one) { return one.second == value; });
  return found == choices.end() ? "" : found->first;
}

/// Choices whose values are their names.
template <class Names>
Choices<std::string> choices_of(const Names& names) {
  Choices<std::string> choices;
  for (const auto& name : names) choices.emplace_back(name, name);
  return choices;
}

/// The option's type name lists the choices between bars, which is where completion finds them.
template <class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& name, const Choices<std::type_identity_t<Value>>& choices,
                        Value& target, const std::string& help) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto read = [choices, &target](const std::string& text) {
    const auto found = std::find_if(choices.begin(), choices.end(), [&](const auto& one) { return one.first == text; });
    if (found != choices.end()) target = found->second;
    return found != choices.end();
  };
  const std::string placeholder = fmt::to_string(fmt::join(names, "|"));
  const std::string expected = fmt::to_string(fmt::join(names, " or "));
  return add_checked(app, name, placeholder, help, expected, read)->default_str(name_in(choices, target));
}

}  // namespace ringside::cli
