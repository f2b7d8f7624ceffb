#include "pipeline/formats/sparse_objects.hpp"

#include <algorithm>

#include "platform/base/host_memory.hpp"

namespace ringside::pipeline {

SparseObjects::SparseObjects(const Paths& paths) {
  constexpr std::size_t kStartBytes = 64 << 10U;  // No format looks further for what it is.
  for (const std::string& path : paths) static_cast<void>(files_.emplace_back(path).read_ahead(0, kStartBytes));
  std::string start;
  for (const storage::File& file : files_) {
    file.read(0, kStartBytes, start);
    std::ranges::copy(start, stand_ins_.emplace_back(base::map_sparse(file.size())).data<char>());
  }
}

ObjectBlocks::Place SparseObjects::locate(std::size_t file, std::string_view view) const {
  return {file, {static_cast<std::uint64_t>(view.data() - stand_in(file).data()), view.size()}};
}

std::string_view SparseObjects::read(const ObjectBlocks::Place& place) const {
  thread_local std::string bytes;
  files_[place.file].read(place.extent.offset, place.extent.bytes, bytes);
  return bytes;
}

void SparseObjects::read_ahead(const ObjectBlocks::Place& place) const {
  static_cast<void>(files_[place.file].read_ahead(place.extent.offset, place.extent.bytes));
}

}  // namespace ringside::pipeline
