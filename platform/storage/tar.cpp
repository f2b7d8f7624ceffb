#include "platform/storage/tar.hpp"

#include <fmt/core.h>

#include <filesystem>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::storage {
namespace {

constexpr std::size_t kBlock = 512;
/// The end mark, and the rest of a record of 256 blocks. tar's own records have 20.
constexpr std::size_t kMaxPadding = (2 + 256) * kBlock;

std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

/// Octal text, or big-endian binary after a byte 0x80.
std::optional<std::uint64_t> number_in(std::string_view text) {
  if (!text.starts_with('\x80'))
    return base::trim(up_to_nul(text)).empty() ? 0 : base::parse_integer<std::uint64_t>(base::trim(up_to_nul(text)), 8);
  std::uint64_t value = 0;
  for (const unsigned char byte : text.substr(1)) {
    if (value >> 56U != 0) return std::nullopt;
    value = value << 8U | byte;
  }
  return value;
}

/// Some old programs summed the bytes with their signs.
bool has_right_checksum(std::string_view header) {
  const auto stored = number_in(header.substr(148, 8));
  const auto sum_as = [&]<class Byte>(Byte /*type*/) {
    std::int32_t sum = 8 * ' ';
    for (const char byte : header) sum += static_cast<Byte>(byte);
    for (const char byte : header.substr(148, 8)) sum -= static_cast<Byte>(byte);
    return static_cast<std::uint64_t>(sum);
  };
  return stored == sum_as(std::uint8_t{}) || stored == sum_as(std::int8_t{});
}

/// Records are "LENGTH KEY=VALUE\n".
void read_pax(std::string_view records, TarMember& member, std::string_view& size) {
  while (!up_to_nul(records.substr(0, 1)).empty()) {
    const std::size_t space = records.find(' ');
    const auto length = base::parse_integer<std::size_t>(records.substr(0, space));
    if (!length || *length > records.size() || space >= *length - 1 || *length == 0)
      throw InputError("it has a damaged PAX header");
    const std::string_view record = records.substr(space + 1, *length - space - 2);
    if (record.starts_with("path=")) member.path = record.substr(5);
    if (record.starts_with("linkpath=")) member.link = record.substr(9);
    if (record.starts_with("size=")) size = record.substr(5);
    if (record.starts_with("GNU.sparse.")) throw InputError("it has a sparse member: make it without --sparse");
    records.remove_prefix(*length);
  }
}

std::string path_in(std::string_view header) {
  const std::string_view name = up_to_nul(header.substr(0, 100));
  // GNU's own format keeps times where ustar has the prefix.
  const std::string_view prefix =
      header.substr(257, 6) == std::string_view("ustar\0", 6) ? up_to_nul(header.substr(345, 155)) : "";
  return prefix.empty() ? std::string(name) : fmt::format("{}/{}", prefix, name);
}

}  // namespace

bool is_tar(std::string_view file) {
  return (file.size() >= kBlock && has_right_checksum(file.substr(0, kBlock))) ||
         (file.size() > 262 && file.substr(257, 6) == std::string_view("ustar\0", 6));
}

std::optional<TarMember> TarReader::next() {
  TarMember member{.header_offset = offset_};
  std::string_view pax_size;
  for (;;) {
    if (offset_ > archive_.size() || archive_.size() - offset_ < kBlock) {
      throw InputError(fmt::format("it is truncated: it stops at byte {} without tar's end mark", archive_.size()));
    }
    const std::string_view header = archive_.substr(offset_, kBlock);
    if (header.find_first_not_of('\0') == std::string_view::npos) {
      // Archives that were joined with cat go on after the padding.
      const std::size_t more = archive_.find_first_not_of('\0', offset_);
      if (std::min(more, archive_.size()) - offset_ > kMaxPadding) {
        throw InputError(
            fmt::format("it is truncated or has a hole: over {} KiB of zeros start at byte {}, as in a download that "
                        "has not finished",
                        kMaxPadding / 1024, offset_));
      }
      if (more == std::string_view::npos) return std::nullopt;
      member.header_offset = offset_ = more / kBlock * kBlock;
      continue;
    }
    const char type = header[156];
    const bool is_file = type == '0' || type == '\0' || type == '7';
    const bool is_link = type == '1' || type == '2';
    const auto size =
        is_file && !pax_size.empty() ? base::parse_integer<std::uint64_t>(pax_size) : number_in(header.substr(124, 12));
    if (!size || !has_right_checksum(header))
      throw InputError(fmt::format("its header at byte {} is damaged", offset_));
    offset_ += kBlock;
    const std::size_t stored = is_link || type == '5' ? 0 : *size;
    if (stored > archive_.size() - offset_) {
      throw InputError(fmt::format("it is truncated: {} has {} bytes, and only {} follow",
                                   base::printable(member.path.empty() ? path_in(header) : member.path), stored,
                                   archive_.size() - offset_));
    }
    const std::string_view content = archive_.substr(offset_, stored);
    offset_ += (stored + kBlock - 1) / kBlock * kBlock;
    if (type == 'S') throw InputError("it has a sparse member: make it without --sparse");
    if (type == 'L') {
      member.path = up_to_nul(content);
    } else if (type == 'K') {
      member.link = up_to_nul(content);
    } else if (type == 'x' || type == 'X') {
      read_pax(content, member, pax_size);
    } else if (is_file || is_link) {
      if (member.path.empty()) member.path = path_in(header);
      member.content = content;
      if (!is_link) member.link.clear();
      if (is_link && member.link.empty()) member.link = up_to_nul(header.substr(157, 100));
      // A hard link is from the archive's root, and a symbolic one from its own folder.
      if (type == '2') member.link = std::filesystem::path(member.path).parent_path() / member.link;
      return member;
    } else {
      member = {.header_offset = offset_};
      pax_size = {};
    }
  }
}

}  // namespace ringside::storage
