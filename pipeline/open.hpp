#pragma once

// The way of a batch starts here:
//   1. inventory/ decides which files a path stands for, and which format they have.
//   2. formats/ or tables/ opens them as a `Dataset`, which reads one sample by its index. image/ decodes and
//      transforms images.
//   3. In loader/, the `Sampler` decides which samples form a batch, and the `Prefetcher` has them read into pinned
//      memory, copies them to the device, normalises them there and hands them to `Loader::next`.
// It goes on in runtime/train/step.cpp.

#include <memory>
#include <string>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/inventory/inventory.hpp"
#include "platform/storage/indexes.hpp"

namespace ringside::pipeline {

/// A training set that has been opened, and the way to its test set. It takes one inventory for both.
class OpenData {
 public:
  /// For evaluation, even the set that the path stands for goes without the transform's random steps. For checking,
  /// image files that have no transform may differ in size.
  enum class Use { kTraining, kEvaluation, kChecking };

  /// With a team, this and `open_test` are collective.
  OpenData(const std::filesystem::path& path, DatasetOptions options, Use use = Use::kTraining,
           storage::Team team = {});

  [[nodiscard]] const std::shared_ptr<BuiltinDataset>& training() const { return training_; }
  /// Whether the path itself holds a test set, or the options name one.
  [[nodiscard]] bool includes_test_set() const {
    return !options_.validation_data.empty() || !inventory_.named_as_test.empty();
  }
  /// Null if there is none. Throws unless it agrees with the training set. Call it before sharing `training`, since it
  /// adds the test sets that are not used to what that has left out.
  [[nodiscard]] std::shared_ptr<BuiltinDataset> open_test();

 private:
  DatasetOptions options_;
  Use use_;
  storage::Team team_;
  /// Its format is unknown if the data is synthetic.
  Inventory inventory_;
  std::shared_ptr<BuiltinDataset> training_;
};

/// The files and folders that opening `path` and its test set would read, as far as those can be found. It reads no
/// sample.
std::vector<std::string> paths_of_data(const std::string& path, const DatasetOptions& options);

}  // namespace ringside::pipeline
