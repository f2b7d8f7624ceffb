#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <ringside/communicator.hpp>

namespace ringside::base {

/// RINGSIDE_OVERRIDE: settings that win over a program's own, so that any program can be measured and tuned.
struct Overrides {
  /// Reads "binding=off,bucket=4194304".
  static Overrides parse(std::string_view text);
  /// Reads this process's variable.
  static Overrides current();

  bool binding = true;
  bool pinning = true;
  bool prefetch = true;
  bool overlap = true;
  /// NCCL's calls block; see `RingChoice::blocking`.
  bool blocking = false;
  std::optional<RingMode> rings{};
  std::optional<DataType> wire{};
  std::optional<std::size_t> bucket_bytes{};
  std::optional<int> workers{};
  std::optional<int> cores{};
  /// Rank 0 prints each report on a line of standard output, after `kReportMarker`.
  bool report = false;
};

constexpr std::string_view kReportMarker = "ringside-report: ";

/// Reads "planned", "rank-order", "forced" or "explicit".
RingMode parse_ring_mode(std::string_view name);
/// Reads "fp32", "bf16" or "fp16".
DataType parse_wire_type(std::string_view name);

}  // namespace ringside::base
