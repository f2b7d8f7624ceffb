#pragma once

// What lies at a path, which is a local one or starts with s3://.

#include <cstdint>
#include <string>
#include <vector>

namespace ringside::storage {

/// A `std::filesystem::path` may have made one slash of the scheme's two.
inline bool is_remote(const std::string& path) { return path.starts_with("s3:/"); }

/// Puts that second slash back.
inline std::string with_whole_scheme(std::string path) {
  return is_remote(path) && !path.starts_with("s3://") ? path.insert(3, "/") : path;
}

/// Throws for a URL that cannot be read, or that holds a password or a signature. The message does not repeat it.
void check_url(const std::string& path);

/// Comes first whenever a user's path is opened. It checks a URL, and has a bucket be asked anew.
void begin_opening(const std::string& path);

struct PathStatus {
  bool exists = false;
  bool is_folder = false;
  bool is_file = false;
  std::uint64_t bytes = 0;
  /// Why it does not exist.
  std::string problem{};
};

/// Follows links. For what cannot be looked at, it gives the reason, and throws only if a bucket is out of reach.
PathStatus status_of(const std::string& path);

/// The names in a folder, in no order. Throws an `InputError` if it cannot be read.
std::vector<std::string> entries_of(const std::string& folder);

/// Absolute, and with the links followed that exist.
std::string real_path(const std::string& path);

/// Where the objects of a path's bucket are cached, and up to what size.
struct CachePlace {
  std::string folder;
  std::uint64_t bytes;
};
CachePlace cache_of(const std::string& path);

}  // namespace ringside::storage
