#pragma once

#include <ringside/dataset.hpp>

#include "platform/storage/table_file.hpp"

namespace ringside::pipeline {

/// Which of a table's columns become which fields, by their names in the table.
struct ColumnChoice {
  /// Each of them once.
  [[nodiscard]] std::vector<std::string> used() const;
  [[nodiscard]] bool predicts_next_tokens() const { return target == input; }

  std::string input{};
  std::vector<std::string> extra{};
  /// Empty if there is none. If it is the input, each target is the token after its input.
  std::string target{};
  /// For next tokens: the column that says which are padding, if there is one.
  std::string mask{};
  /// From `DatasetOptions::pad_to`.
  std::map<std::string, std::size_t> bounds{};
};

/// Follows the options, and decides the rest only where one choice is plain. Otherwise the refusal lists the columns.
/// A test set may lack the target that the options name.
ColumnChoice choose_columns(const std::vector<storage::Column>& columns, const DatasetOptions& options,
                            bool is_test_set);

}  // namespace ringside::pipeline
