#pragma once

// Decides which files a path stands for. Each file is training data, test data or left out by a rule that
// docs/reference/data.md states; otherwise the path is refused, with the flag that settles it. Nothing here reads a
// sample.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringside/dataset.hpp>

#include "pipeline/inventory/listing.hpp"
#include "pipeline/origin.hpp"

namespace ringside::pipeline {

/// The files of a training set, or of a test set.
struct Inventory {
  [[nodiscard]] bool is_paired() const { return format == Kind::kArrays || format == Kind::kIdx; }

  Kind format = Kind::kUnknown;
  /// For arrays and IDX, the inputs and then any targets. Empty for images.
  std::vector<std::string> files{};
  /// The arrays that `DatasetOptions::extra_inputs` names, in its order.
  std::vector<std::string> extra_files{};
  /// Images, in folders under `image_root`. If there are classes, a folder's first name is its class.
  std::string image_root{};
  std::vector<FolderFiles> images{};
  std::vector<std::string> classes{};

  /// The folder that the path named, if it did.
  std::string searched{};
  /// The folder whose name may say which split this is, as "train" does.
  std::string folder{};
  /// The files and folders under the path whose names make them a test set's, with the number of files in each.
  std::map<std::string, std::size_t> named_as_test{};
  /// Only its `left_out` and `warnings` are filled in here.
  Origin origin{};
};

/// With `training`, the path is that set's test set, and gets its classes.
Inventory take_inventory(const std::string& path, const DatasetOptions& options, const Inventory* training = nullptr);

/// The set that `options.validation_data` names, or else the labelled set beside `training` that has the same name but
/// for the split's word. Throws if the training set's folder holds a test set, and none that matches.
std::optional<Inventory> find_test_set(const Inventory& training, const DatasetOptions& options);

/// What `training` has under a test set's name, but for the files or the folder that are `used` as its test set.
LeftOut unused_test_files(const Inventory& training, const std::vector<std::string>& used);

/// Labels class folders by their places in `DatasetOptions::class_names`, if there are any.
void adopt_given_classes(Inventory& set, const DatasetOptions& options);

/// Gives images in a folder such as "val" the classes of the training set beside them.
void adopt_training_classes(Inventory& set, const DatasetOptions& options);

}  // namespace ringside::pipeline
