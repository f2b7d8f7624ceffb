#pragma once

// Numbers with units, as people write them. Each parser is empty unless the whole text is a finite number, not
// negative, with one of its units or none.

#include <optional>
#include <string>
#include <string_view>

namespace ringside::base {

std::optional<double> parse_number(std::string_view text);
/// A fraction, or a percentage with its sign.
std::optional<double> parse_share(std::string_view text);
/// In s, ms or us.
std::optional<double> parse_seconds(std::string_view text);
/// Whole bytes. "M" and "MiB" are powers of 1024, as in nccl-tests, and "MB" is a power of 1000; so too K, G, T and P.
std::optional<double> parse_bytes(std::string_view text);
/// As bytes a second. "400Gbit", "400Gbps", "400Gb/s", "400G" and "4e11" count bits, and "50GB/s" bytes.
std::optional<double> parse_rate(std::string_view text);

/// To three significant digits, with an SI prefix: "1.25 GFLOP/s".
std::string with_prefix(double value, const char* unit);

/// To three significant digits, in forms that the parsers take.
std::string seconds_text(double seconds);
std::string bytes_text(double bytes);
std::string rate_text(double bytes_per_second);

/// "12.5%", or "unknown" for NaN.
std::string share_text(double share);

}  // namespace ringside::base
