#pragma once

#include <fmt/chrono.h>

#include <ctime>
#include <string>

namespace ringside::base {

/// In UTC, as "2026-03-01T14:05:09Z".
inline std::string date_text(std::time_t time = std::time(nullptr)) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time));
}

}  // namespace ringside::base
