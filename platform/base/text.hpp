#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::base {

std::string_view trim(std::string_view text);

/// The pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The runs of characters between separators.
std::vector<std::string_view> words(std::string_view text, std::string_view separators = " \t\r\n");

std::string lower_case(std::string_view text);

/// How many of the leading bytes are UTF-8.
std::size_t utf8_length(std::string_view bytes);

/// Text as it looks: a no-break or other Unicode space becomes a plain one, and characters of no width are dropped.
std::string with_plain_spaces(std::string_view text);

/// The first punctuation mark, symbol, space or control character beyond ASCII, such as a curly quotation mark.
std::optional<char32_t> unicode_mark_in(std::string_view text);

/// Whether it is an ASCII letter or digit, '-', '_' or '.'.
bool is_plain_in_name(char character);

/// Whether a name is one word to Slurm, mpirun and a shell: it has only those, and other alphabets' letters.
bool is_plain_name(std::string_view name);

/// Text from a file, made safe to show: control characters, and bytes that are not UTF-8, become '?'.
std::string printable(std::string_view text);

/// The same, cut short with "..." if it is long.
std::string excerpt(std::string_view text, std::size_t max_bytes = 60);

/// "1 rank", "2 ranks".
std::string counted(std::uint64_t count, std::string_view noun);

/// To at least that many significant digits, and never with an exponent.
std::string significant(double value, int digits = 3);

/// The double that is written as this float is: 0.1, and not 0.10000000149011612.
double as_written(float value);

/// Of a small file such as those in /proc and /sys. Empty if it cannot be read.
std::string first_line(const std::string& path);

/// The "Name: value" lines of a file such as /proc/PID/status.
std::map<std::string, std::string> status_fields(const std::string& path);

/// Empty unless the whole text is a number that fits.
template <class Integer = int>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace ringside::base
