#pragma once

// JSON as Ringside writes it: an unknown value is null.

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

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
