#pragma once

#include <fmt/format.h>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {

/// The value of a key in an object that a user may have edited, or `usual` without it. One of another type is an
/// `InputError` that names the key.
template <class Value>
Value setting(const nlohmann::json& object, const char* key, const Value& usual) {
  try {
    return object.value(key, usual);
  } catch (const nlohmann::json::exception&) {
    throw InputError(fmt::format("its {} is {}, and should be like {}", key, excerpt(object.at(key).dump()),
                                 nlohmann::json(usual).dump()));
  }
}

}  // namespace ringside::base
