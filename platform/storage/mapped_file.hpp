#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "platform/storage/file.hpp"

namespace ringside::storage {

/// A file mapped read-only. It may be larger than memory, and ranks on one host share its pages. If it shrinks or its
/// storage fails, reading it gives zeros rather than SIGBUS, and `check` then throws.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);

  [[nodiscard]] std::string_view bytes() const { return view_of(mapping_); }
  [[nodiscard]] const FileVersion& version() const { return version_; }
  /// Throws an `Error` that names the file if what has been read from it may be wrong. It costs a system call.
  void check() const;
  /// Takes the pages of [first, end) out of this process's memory until they are read again, if they are the file's.
  void release(const char* first, const char* end) const;

  struct Region;

 private:
  std::string path_;
  FileVersion version_;
  Buffer mapping_;
  /// After the mapping, so that it is given up before the addresses can be another's.
  std::shared_ptr<Region> region_;
};

/// Whether a large mapping is mostly outside the page cache, so that reading ahead of its use pays.
bool is_cold(std::string_view mapping);

/// Has the kernel start reading a part of a mapping.
void read_pages_ahead(std::string_view part);

}  // namespace ringside::storage
