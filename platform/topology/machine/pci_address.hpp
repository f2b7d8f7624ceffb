#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace ringside::topology {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;

  /// Reads any tool's spelling: either case, and a domain of any length or none.
  static std::optional<PciAddress> parse(std::string_view text);
  /// As Linux writes it: "0000:3b:00.0".
  [[nodiscard]] std::string to_string() const;

  auto operator<=>(const PciAddress&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

}  // namespace ringside::topology
