#pragma once

#include "pipeline/formats/object_blocks.hpp"
#include "platform/storage/file.hpp"

namespace ringside::pipeline {

/// Objects in a bucket, for readers that take a mapped file apart by its header. Each gets a stand-in of its size,
/// which holds only its start, and a view of a stand-in says what to fetch.
class SparseObjects {
 public:
  explicit SparseObjects(const Paths& paths);

  [[nodiscard]] std::string_view stand_in(std::size_t file) const { return storage::view_of(stand_ins_[file]); }
  [[nodiscard]] ObjectBlocks::Place locate(std::size_t file, std::string_view view) const;
  /// The result lasts until this thread's next call.
  [[nodiscard]] std::string_view read(const ObjectBlocks::Place& place) const;
  void read_ahead(const ObjectBlocks::Place& place) const;

 private:
  std::vector<storage::File> files_;
  std::vector<Buffer> stand_ins_;
};

}  // namespace ringside::pipeline
