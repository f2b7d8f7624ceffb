#pragma once

// Which of a WebDataset sample's members are its input and its label.

#include <optional>
#include <string>
#include <vector>

#include <ringside/dataset.hpp>
#include <ringside/error.hpp>

#include "platform/storage/tar.hpp"

namespace ringside::pipeline {

/// What the samples of tar shards hold, in order of preference.
enum class ShardContent { kImages, kArrays, kText };

/// The field that an option names: "json" for "JSON:label".
std::string member_of(const std::string& option);

/// By the ending of a field's name, in lower case.
std::optional<ShardContent> member_content(std::string_view field);

struct ShardField {
  /// What follows the key's dot, in lower case, as "seg.png".
  std::string name;
  storage::TarMember member;
};

/// The fields leave a choice that only the user can make. Unlike damage to one sample, that cannot be skipped.
class AmbiguousFields : public InputError {
 public:
  using InputError::InputError;
};

/// Chooses the input and the label of each sample, and holds them all to the first sample's choice. Its messages are
/// written to follow "the sample 'NAME'".
class FieldChooser {
 public:
  explicit FieldChooser(const DatasetOptions& options);

  /// Known once a sample has had an input.
  [[nodiscard]] std::optional<ShardContent> content() const { return content_; }
  const ShardField& input(const std::vector<ShardField>& fields);
  /// Null if it has none.
  [[nodiscard]] const ShardField* label(const std::vector<ShardField>& fields) const;
  [[nodiscard]] std::int32_t read_label(std::string_view content) const;

 private:
  std::string input_;
  std::string target_;
  /// The keys that lead to the label, in a field of JSON.
  std::optional<std::string> target_key_;
  std::optional<ShardContent> content_;
  /// What comes before the ending in the inputs' names: "rgb" for "rgb.png".
  std::string prefix_;
};

}  // namespace ringside::pipeline
