#include "platform/base/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>

namespace ringside::base {
namespace {

struct Character {
  [[nodiscard]] utf8proc_category_t category() const { return utf8proc_category(code); }

  std::string_view bytes;
  /// Negative for a byte that is not UTF-8.
  utf8proc_int32_t code;
};

/// Takes one off the front of a text that is not empty.
Character take_character(std::string_view& text) {
  utf8proc_int32_t code = -1;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  const std::string_view bytes = text.substr(0, length > 0 ? length : 1);
  text.remove_prefix(bytes.size());
  return {bytes, code};
}

/// Takes the ASCII off the front of a text. That is most of any file, and needs no decoding.
std::string_view take_ascii(std::string_view& text) {
  const std::string_view ascii(text.begin(),
                               std::find_if(text.begin(), text.end(), [](unsigned char byte) { return byte >= 0x80; }));
  text.remove_prefix(ascii.size());
  return ascii;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    pieces.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  for (std::size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, at);
    found.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return found;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::size_t utf8_length(std::string_view bytes) {
  std::string_view rest = bytes;
  for (take_ascii(rest); !rest.empty(); take_ascii(rest)) {
    if (take_character(rest).code < 0) return bytes.size() - rest.size() - 1;
  }
  return bytes.size();
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (plain += take_ascii(text); !text.empty(); plain += take_ascii(text)) {
    const Character next = take_character(text);
    if (next.category() != UTF8PROC_CATEGORY_CF) plain += next.category() == UTF8PROC_CATEGORY_ZS ? " " : next.bytes;
  }
  return plain;
}

std::optional<char32_t> unicode_mark_in(std::string_view text) {
  for (take_ascii(text); !text.empty(); take_ascii(text)) {
    const Character next = take_character(text);
    // The categories of punctuation, symbols, separators, controls and formatting, in the library's order.
    if (next.category() >= UTF8PROC_CATEGORY_PC && next.category() <= UTF8PROC_CATEGORY_CF) return next.code;
  }
  return std::nullopt;
}

bool is_plain_in_name(char character) {
  const auto byte = static_cast<unsigned char>(character);
  return byte < 0x80 && (std::isalnum(byte) != 0 || character == '-' || character == '_' || character == '.');
}

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](char byte) { return static_cast<unsigned char>(byte) >= 0x80 || is_plain_in_name(byte); };
  return std::all_of(name.begin(), name.end(), is_plain) && !unicode_mark_in(name);
}

std::string excerpt(std::string_view text, std::size_t max_bytes) {
  return printable(text.substr(0, max_bytes)) + (text.size() > max_bytes ? "..." : "");
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const Character next = take_character(text);
    shown += next.code < 0 || next.category() == UTF8PROC_CATEGORY_CC ? "?" : next.bytes;
  }
  return shown;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') ? "es" : "s");
}

std::string significant(double value, int digits) {
  const int whole =
      value == 0 || !std::isfinite(value) ? 1 : 1 + static_cast<int>(std::floor(std::log10(std::abs(value))));
  return fmt::format("{:.{}f}", value, std::max(digits - whole, 0));
}

double as_written(float value) {
  const std::string text = fmt::to_string(value);
  double wide = value;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

std::string first_line(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

std::map<std::string, std::string> status_fields(const std::string& path) {
  std::ifstream file(path);
  std::map<std::string, std::string> fields;
  for (std::string name, value; std::getline(file, name, ':') && std::getline(file, value);) fields[name] = trim(value);
  return fields;
}

}  // namespace ringside::base
