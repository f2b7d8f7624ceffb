#pragma once

// What the name of a file or a folder says about the set that it belongs to.

#include <string>
#include <string_view>
#include <vector>

namespace ringside::pipeline {

/// Those after `kTraining` are test sets, in order of preference.
enum class Split { kNone, kTraining, kVal, kValid, kValidation, kDev, kEval, kTest };

/// What an array or an IDX file holds, by its name.
enum class Role { kNone, kInput, kTarget };

/// A name, taken apart into words in lower case. Endings such as ".tar.gz" are not among them.
class SetName {
 public:
  explicit SetName(std::string_view name);

  [[nodiscard]] Split split() const { return split_; }
  [[nodiscard]] bool is_training() const { return split_ == Split::kTraining; }
  [[nodiscard]] bool is_test() const { return split_ > Split::kTraining; }
  /// Its words but for the split's: "digits x" for "Digits_X_train.npy".
  [[nodiscard]] std::string rest() const;
  /// The same without the numbers of shards: "web" for "web-train-00007.tar".
  [[nodiscard]] std::string series() const;
  /// For an array: whether a word such as "x" or "labels" says what it holds, and `rest` without that word.
  [[nodiscard]] std::pair<Role, std::string> role() const;

 private:
  std::vector<std::string> words_;
  Split split_ = Split::kNone;
  /// How many of the words came before the split's.
  std::size_t before_split_ = 0;
};

}  // namespace ringside::pipeline
