#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ringside::pipeline {

struct Transform;

/// What one of the manual's rules left out of a data set.
struct LeftOut {
  /// In the plural, such as "hidden files or folders".
  std::string what;
  std::uint64_t count = 0;
  std::string example{};
  /// Whether it might have been meant as data, and so deserves a warning.
  bool warns = false;

  [[nodiscard]] std::string text() const;
};

/// What a data set was made from, and what was not used.
struct Origin {
  /// Adds to the count of an earlier entry for the same rule, if there is one.
  void leave_out(const LeftOut& more);

  std::string format{};
  /// The files that are read. For an image folder, the folder.
  std::vector<std::string> paths{};
  std::size_t files = 0;
  /// All that no output may change: those files, the files that describe them, and the folder that was searched.
  std::vector<std::string> guarded{};
  /// The classes' names in the order of their labels, if the data has names.
  std::vector<std::string> class_names{};
  /// For a table. The target's is empty if there is none, and the input's if the targets are the next tokens.
  std::string input_column{};
  std::string target_column{};
  /// The fields of a table that are transformed as its input is.
  std::vector<std::string> image_fields{};
  std::vector<LeftOut> left_out{};
  std::vector<std::string> warnings{};
  /// Set if the targets are not classes: why not, and what to do about it.
  std::string why_no_classes{};
  /// Every sample has the same label.
  bool one_class = false;
  std::int64_t least_label = 0;
  /// The tokens are the bytes of a text.
  bool is_text = false;
  /// What is done to the images. Null for other data, and for arrays that stay as they are.
  std::shared_ptr<const Transform> transform{};
};

}  // namespace ringside::pipeline
