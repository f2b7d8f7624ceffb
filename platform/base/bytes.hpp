#pragma once

// Small tools for the parsers, which all take a file's content as a string view.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::base {

static_assert(std::endian::native == std::endian::little);

/// The number at `at`, which need not be aligned.
template <class Value>
Value load(const char* at, bool big_endian = false) {
  std::array<char, sizeof(Value)> bytes{};
  std::memcpy(bytes.data(), at, sizeof(Value));
  if (big_endian) std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<Value>(bytes);
}

/// The same, and throws if it is not wholly inside `bytes`.
template <class Value>
Value field(std::string_view bytes, std::size_t at, bool big_endian = false) {
  if (at > bytes.size() || bytes.size() - at < sizeof(Value)) throw InputError("it is truncated");
  return load<Value>(&bytes[at], big_endian);
}

template <class Range>
bool is_among(std::string_view word, const Range& words) {
  return std::find(std::begin(words), std::end(words), word) != std::end(words);
}

/// The part that holds a sample, of parts in order that each have the index of their `first`.
template <class Parts>
const auto& holder_of(const Parts& parts, std::size_t index) {
  return *(std::partition_point(parts.begin(), parts.end(), [&](const auto& part) { return part.first <= index; }) - 1);
}

/// Calls `parse`, and puts the name that `subject` gives in front of any complaint.
template <class Subject, class Parse>
auto with_error_context(Subject subject, Parse parse) {
  try {
    return parse();
  } catch (const InputError& error) {
    throw InputError(std::string(subject()) + ": " + error.what());
  }
}

}  // namespace ringside::base
