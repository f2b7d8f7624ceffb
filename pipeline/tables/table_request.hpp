#pragma once

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/image/transform.hpp"
#include "pipeline/tables/table.hpp"
#include "platform/storage/indexes.hpp"

namespace ringside::pipeline {

/// What opening a table needs besides its files.
struct TableRequest {
  TableFormat format;
  const DatasetOptions& options;
  /// For image files. Arrays of bytes are transformed afterwards.
  const Transform& transform;
  /// Set for a test set, which takes its columns, its lengths and its classes from this.
  const BuiltinDataset* training;
  /// For a training set: the files of its test set, whose rows must fit the same lengths.
  std::function<Paths()> test_files;
  const storage::Team& team;
};

}  // namespace ringside::pipeline
