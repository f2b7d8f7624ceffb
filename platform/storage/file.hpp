#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <ringside/buffer.hpp>

#include "platform/base/descriptor.hpp"
#include "platform/storage/extent.hpp"

namespace ringside::storage {

class Object;

/// Tells one state of a file from a later one.
struct FileVersion {
  FileVersion() = default;
  explicit FileVersion(const struct stat& status);

  /// Throws an `Error` that names the file, unless `now` is the same version. That is never a damaged sample.
  void require_same(const FileVersion& now, const std::string& path) const;

  std::uint64_t bytes = 0;
  std::uint64_t inode = 0;
  std::int64_t modified = 0;
  std::int64_t status_changed = 0;
};

/// A regular file or an object in a bucket, open for reading. A fault of the file is an `InputError`, and one of the
/// process, the mount or the network is not.
class File {
 public:
  explicit File(std::string path);
  /// For reading within one region, which is then all that is ever fetched of an object.
  File(std::string path, Extent region);

  [[nodiscard]] std::size_t size() const { return version_.bytes; }
  [[nodiscard]] const FileVersion& version() const { return version_; }
  /// Replaces `bytes` with up to `count` bytes from `offset`: fewer only at the file's end.
  void read(std::size_t offset, std::size_t count, std::string& bytes) const;
  /// Fills all of `bytes`, for a caller that will go on to read up to `ahead` bytes after them.
  void read_on(std::size_t offset, std::span<char> bytes, std::size_t ahead) const;
  /// Starts fetching a long range, from which many reads will come.
  void fetch(Extent range) const;
  /// Starts fetching the range of one read. Returns whether it was at hand already.
  [[nodiscard]] bool read_ahead(std::size_t offset, std::size_t count) const;
  /// Maps it read-only, from `offset` to the end.
  [[nodiscard]] Buffer map(std::size_t offset = 0) const;
  /// A descriptor of its own, at the start. For this and for `map`, an object is copied into TMPDIR.
  [[nodiscard]] base::Descriptor duplicate() const;

 private:
  friend class Spool;

  File() = default;
  void read_exactly(std::size_t offset, std::span<char> bytes) const;
  [[nodiscard]] File local_copy() const;
  [[noreturn]] void refuse(const char* reason) const;
  [[noreturn]] void refuse_by_errno() const;

  std::string path_;
  base::Descriptor descriptor_;
  /// Set in place of the descriptor.
  std::shared_ptr<Object> object_;
  FileVersion version_;
};

/// Opens a file that must still be as it was. If it is gone or unreadable now, that is no damage to a sample, and so no
/// `InputError`.
File reopen(const std::string& path, const FileVersion& version, std::optional<Extent> region = {});

/// A file in TMPDIR that has no name, for data that cannot be read where it lies. One takes any number of pieces.
class Spool {
 public:
  Spool();

  void append(std::string_view bytes);
  [[nodiscard]] const File& file() const { return file_; }

 private:
  friend class File;

  [[noreturn]] void fail() const;

  File file_;
};

inline std::string_view view_of(const Buffer& buffer) { return {buffer.data<char>(), buffer.bytes()}; }

/// A file mapped read-only, for a moment. One that is read all through a run is a `MappedFile`.
Buffer map_file(const std::filesystem::path& path);

}  // namespace ringside::storage
