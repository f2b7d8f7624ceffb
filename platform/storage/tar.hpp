#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ringside::storage {

/// A file or a link in an archive. Its content is a view into the archive.
struct TarMember {
  std::string path{};
  /// Of its first header, which may be a long name's.
  std::size_t header_offset = 0;
  std::string_view content{};
  /// For a link, which has no content of its own: the path in the archive that it leads to.
  std::string link{};
};

/// Whether a file starts with a tar header.
bool is_tar(std::string_view file);

/// Walks the files of a ustar, GNU or PAX archive.
class TarReader {
 public:
  explicit TarReader(std::string_view archive) : archive_(archive) {}

  /// Empty at the end. Throws where the archive is damaged or cut short.
  std::optional<TarMember> next();
  /// Where it will look for the next header.
  [[nodiscard]] std::size_t offset() const { return offset_; }

 private:
  std::string_view archive_;
  std::size_t offset_ = 0;
};

}  // namespace ringside::storage
