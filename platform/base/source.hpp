#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace ringside::base {

/// A text file that is being read, so that a fault can be given its file and line.
class Source {
 public:
  /// Far above the 3 MB that the largest hosts' descriptions take.
  static constexpr std::size_t kLargestBytes = std::size_t{32} << 20U;

  /// Refuses anything but UTF-8, with or without a byte-order mark.
  Source(std::string name, std::string bytes);
  /// "-" is standard input.
  static Source load(const std::filesystem::path& path, std::size_t max_bytes = kLargestBytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  /// For a format that is made of lines of words. Every kind of space in them is a plain one.
  [[nodiscard]] std::vector<std::string> lines() const;
  /// How a line starts, for a message.
  [[nodiscard]] std::string excerpt_of_line(int line) const;
  [[nodiscard]] int line_at(std::ptrdiff_t offset) const;
  /// Throws an `InputError`.
  [[noreturn]] void refuse(int line, const std::string& cause) const;

 private:
  std::string name_;
  std::string text_;
};

}  // namespace ringside::base
