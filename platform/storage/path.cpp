#include "platform/storage/path.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "platform/base/text.hpp"
#include "platform/storage/remote/bucket.hpp"

namespace ringside::storage {

void check_url(const std::string& path) {
  const std::size_t scheme = is_remote(path) ? 2 : path.find("://");
  if (scheme == std::string::npos) return;
  if (!is_remote(path)) {
    std::error_code missing;
    if (std::filesystem::exists(path, missing)) return;
    throw InputError(fmt::format("cannot open a {}:// URL: only files and s3:// are read, so download or mount it",
                                 base::excerpt(path.substr(0, scheme), 20)));
  }
  // A secret key may have a slash in it.
  const std::size_t start = std::min(path.find_first_not_of('/', scheme + 1), path.size());
  const bool has_password = path.find_first_of(":@", start) < path.find('/', start);
  if (has_password || path.find('=', path.find('?')) != std::string::npos) {
    throw InputError(
        "an s3:// path takes only a bucket and a key: give credentials and the endpoint as for AWS's own tools, in a "
        "profile or in variables");
  }
}

void begin_opening(const std::string& path) {
  check_url(path);
  if (is_remote(path)) Bucket::of(path).refresh();
}

PathStatus status_of(const std::string& path) {
  if (!is_remote(path)) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return {.problem = std::strerror(errno)};
    return {true, S_ISDIR(status.st_mode), S_ISREG(status.st_mode), static_cast<std::uint64_t>(status.st_size)};
  }
  try {
    const std::optional<ObjectStatus> status = Bucket::of(path).status(path);
    if (!status) return {.problem = "no object has that key or lies under it, or there is no such bucket"};
    return {true, status->is_folder, !status->is_folder, status->bytes};
  } catch (const InputError& error) {
    return {.problem = error.what()};
  }
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> names;
  if (is_remote(folder)) {
    for (ListedObject& object : Bucket::of(folder).list(folder)) names.push_back(std::move(object.name));
    return names;
  }
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, error))
    names.push_back(entry.path().filename());
  if (error) throw InputError(fmt::format("cannot read {}: {}", base::printable(folder), error.message()));
  return names;
}

std::string real_path(const std::string& path) {
  if (is_remote(path)) return with_whole_scheme((std::filesystem::path(path) / "").lexically_normal().parent_path());
  std::error_code unreadable;
  const std::string real = std::filesystem::weakly_canonical(std::filesystem::absolute(path), unreadable);
  return unreadable ? path : real;
}

CachePlace cache_of(const std::string& path) {
  const auto connection = Bucket::of(path).connection();
  return {connection->cache.folder(), connection->cache.limit()};
}

}  // namespace ringside::storage
