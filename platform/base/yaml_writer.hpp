#pragma once

#include <string>

#include "platform/base/json.hpp"

namespace ringside::base {

/// A map keeps its keys in the order in which they were added.
using YamlValue = nlohmann::ordered_json;

/// One document, in which every string reads back as the same string. Throws an `InputError` if one is not UTF-8.
std::string yaml_text(const YamlValue& document);

}  // namespace ringside::base
