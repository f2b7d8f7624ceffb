#pragma once

#include <map>

#include "pipeline/origin.hpp"
#include "pipeline/tables/column_scan.hpp"

namespace ringside::pipeline {

/// A column of single integers or of names, as classes.
class TableLabels {
 public:
  /// If there are `given` names and the column has names too, a label is its name's place among those.
  TableLabels(const Table& table, std::size_t column, const std::vector<std::string>& given, const storage::Team& team);

  [[nodiscard]] std::size_t column() const { return column_; }
  /// Whether any row has a label. Test sets are often published with -1 in every row.
  [[nodiscard]] bool any() const { return range_ && range_->second >= 0; }
  [[nodiscard]] std::size_t classes() const { return classes_; }
  /// Whether its footer shows a negative label.
  [[nodiscard]] bool may_lack_one(const Table::Group& group) const {
    const auto& range = group.chunks[column_].range;
    return range && range->first < 0;
  }
  void describe(Origin& origin) const;
  /// Its errors are written to follow "the column 'NAME'".
  [[nodiscard]] std::int64_t label_of(const storage::Cell& cell, const storage::ElementType& element) const;

 private:
  std::size_t column_;
  bool is_text_;
  std::optional<std::pair<std::int64_t, std::int64_t>> range_;
  std::size_t classes_ = 0;
  /// In the order of the labels. Empty if the column has none.
  std::vector<std::string> names_;
  /// By a name as it is stored, and by a number as it is stored.
  std::map<std::string, std::int64_t, std::less<>> by_name_;
  std::vector<std::int64_t> by_number_;
};

}  // namespace ringside::pipeline
