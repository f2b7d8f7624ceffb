#include "platform/base/source.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include <ringside/error.hpp>

#include "platform/base/descriptor.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {

Source::Source(std::string name, std::string bytes) : name_(std::move(name)), text_(std::move(bytes)) {
  if (const std::size_t zero = text_.find('\0'); zero != std::string::npos) {
    refuse(line_at(static_cast<std::ptrdiff_t>(zero)),
           "it has NUL bytes, so it is UTF-16, compressed or not text at all: save it as UTF-8 text");
  }
  if (const std::size_t length = utf8_length(text_); length < text_.size()) {
    refuse(
        line_at(static_cast<std::ptrdiff_t>(length)),
        fmt::format("the byte {:#x} is not UTF-8: save the file as UTF-8", static_cast<unsigned char>(text_[length])));
  }
  if (text_.starts_with("\xef\xbb\xbf")) text_.erase(0, 3);
}

Source Source::load(const std::filesystem::path& path, std::size_t max_bytes) {
  const auto fail = [&](const std::string& cause) {
    return InputError(fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) throw fail(std::strerror(errno));
  const auto too_large = [&] { return fail(fmt::format("it is larger than the limit of {} MiB", max_bytes >> 20U)); };
  struct stat status {};
  if (fstat(file.get(), &status) == 0 && static_cast<std::size_t>(status.st_size) > max_bytes) throw too_large();
  std::string text;
  text.reserve(status.st_size);
  std::array<char, 16384> block{};
  for (;;) {
    const ssize_t bytes = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (bytes < 0) throw fail(std::strerror(errno));
    if (bytes == 0) return {path, std::move(text)};
    text.append(block.data(), bytes);
    if (text.size() > max_bytes) throw too_large();
  }
}

std::vector<std::string> Source::lines() const {
  std::vector<std::string> all;
  for (const std::string_view line : split(text_, '\n')) {
    all.push_back(with_plain_spaces(line));
    if (trim(line).find('\r') != std::string_view::npos)
      refuse(static_cast<int>(all.size()),
             "a line ends with a carriage return (CR) alone: save it with LF or CRLF line endings");
  }
  return all;
}

std::string Source::excerpt_of_line(int line) const {
  const std::vector<std::string_view> all = split(text_, '\n');
  return line >= 1 && line <= std::ssize(all) ? excerpt(trim(all[line - 1])) : "";
}

int Source::line_at(std::ptrdiff_t offset) const {
  const std::ptrdiff_t end = std::clamp<std::ptrdiff_t>(offset, 0, std::ssize(text_));
  return 1 + static_cast<int>(std::count(text_.begin(), text_.begin() + end, '\n'));
}

void Source::refuse(int line, const std::string& cause) const {
  throw InputError(fmt::format("{}:{}: {}", name_, line, cause));
}

}  // namespace ringside::base
