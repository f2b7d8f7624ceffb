#pragma once

#include <fmt/chrono.h>

#include <ctime>
#include <string>

namespace ringside::base {

/// In UTC, as "2026-03-01T14:05:09Z".
inline std::string date_text(std::time_t time = std::time(nullptr)) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time));
}

/// "1 March 2026, 14:05 UTC" for such a date. Any other text stays as it is.
inline std::string date_in_words(const std::string& date) {
  std::tm time{};
  const char* end = strptime(date.c_str(), "%Y-%m-%dT%H:%M:%SZ", &time);
  return end == nullptr || *end != '\0' ? date : fmt::format("{} {:%B %Y, %H:%M} UTC", time.tm_mday, time);
}

}  // namespace ringside::base
