#pragma once

#include <ringside/dataset.hpp>

#include "pipeline/tables/table_request.hpp"

namespace ringside::pipeline {

/// A column of numbers, lists or text, as one of a sample's fields.
class ColumnField {
 public:
  struct Use {
    std::string name;
    std::size_t column;
    /// Without it, the field has the type that suits the column.
    std::optional<DataType> type;
    std::optional<std::size_t> bound;
    /// The sample's targets will be its next tokens. They show the padding, so no length is needed.
    bool has_next_tokens = false;
  };

  ColumnField(const Table& table, Use use, const TableRequest& request);

  [[nodiscard]] std::size_t column() const { return use_.column; }
  [[nodiscard]] FieldSpec spec() const { return {use_.name, tensor_}; }
  [[nodiscard]] bool varies() const { return varies_; }
  /// Its errors are written to follow "the column 'NAME'".
  void write(const storage::Cell& cell, const storage::ElementType& element, const Sample& sample) const;

 private:
  Use use_;
  TensorSpec tensor_;
  bool varies_ = false;
};

}  // namespace ringside::pipeline
