#include "platform/storage/arrow_library.hpp"

#include <mutex>

#include "platform/storage/path.hpp"

namespace ringside::storage {
namespace {

std::mutex arrow_mutex;
std::string arrow_folder;

}  // namespace

ArrowLibrary& arrow_library(const std::string& purpose) {
  static ArrowLibrary* library = nullptr;
  const std::lock_guard lock(arrow_mutex);
  if (library != nullptr) return *library;
  // The dynamic loader takes a library that it has already, in place of looking for one of that name.
  for (const std::string& name : arrow_folder.empty() ? std::vector<std::string>() : entries_of(arrow_folder)) {
    if (name.starts_with("libarrow.so") || name.starts_with("libparquet.so") || name.starts_with("libarrow_s3.so"))
      const base::SharedLibrary loaded(std::filesystem::path(arrow_folder) / name);
  }
  library = &kArrowPlugin.load<InputError>(purpose)();
  return *library;
}

void take_arrow_from(const std::string& folder) {
  const std::lock_guard lock(arrow_mutex);
  arrow_folder = folder;
}

}  // namespace ringside::storage
