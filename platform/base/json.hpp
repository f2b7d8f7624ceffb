#pragma once

// JSON as Ringside reads and writes it: an unknown value is null, and no number is cut down to fit an integer. All
// files take the library from here, so that they agree on that.

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

template <class Value>
struct nlohmann::adl_serializer<Value, std::enable_if_t<std::is_integral_v<Value> && !std::is_same_v<Value, bool>>> {
  template <class Json>
  static void to_json(Json& json, Value value) {
    nlohmann::to_json(json, value);
  }

  template <class Json>
  static void from_json(const Json& json, Value& value) {
    if (json.is_number() && !fits(json))
      throw Json::out_of_range::create(0, json.dump() + " is out of range, or not a whole number", nullptr);
    nlohmann::from_json(json, value);
  }

 private:
  template <class Json>
  static bool fits(const Json& json) {
    using Limits = std::numeric_limits<Value>;
    if (json.is_number_unsigned()) return std::in_range<Value>(json.template get_ref<const std::uint64_t&>());
    if (json.is_number_integer()) return std::in_range<Value>(json.template get_ref<const std::int64_t&>());
    const double real = json;
    return real == std::floor(real) && real >= static_cast<double>(Limits::min()) &&
           real < std::ldexp(1, Limits::digits);
  }
};

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  template <class Json>
  static void to_json(Json& json, const std::optional<Value>& value) {
    json = value ? Json(*value) : Json();
  }

  template <class Json>
  static void from_json(const Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.template get<Value>());
  }
};

namespace ringside::base {

/// Throws as the library does, and also if it nests so deeply that copying it would overflow the stack.
inline nlohmann::json parse_json(std::string_view text) {
  return nlohmann::json::parse(text, [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > 100) throw nlohmann::json::other_error::create(0, "it nests deeper than 100 levels", nullptr);
    return true;
  });
}

/// A whole document. Names need not be UTF-8 on Linux, and JSON must be, so stray bytes are replaced.
inline std::string json_text(const nlohmann::json& document) {
  return document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace ringside::base
