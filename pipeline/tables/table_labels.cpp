#include "pipeline/tables/table_labels.hpp"

#include <fmt/format.h>

namespace ringside::pipeline {

TableLabels::TableLabels(const Table& table, std::size_t column, const std::vector<std::string>& given,
                         const storage::Team& team)
    : column_(column), is_text_(table.columns()[column].kind == storage::Column::Kind::kText) {
  std::vector<std::string> own = table.columns()[column].class_names;
  if (is_text_) {
    const std::set<std::string> texts = texts_in(table, column, team);
    own.assign(texts.begin(), texts.end());
    range_ = {0, std::ssize(own) - 1};
  } else {
    range_ = range_in(table, column, team);
  }
  if (!range_ || !any()) return;
  names_ = own.empty() || given.empty() ? own : given;
  classes_ = names_.empty() ? static_cast<std::size_t>(range_->second) + 1 : names_.size();
  const bool keeps_order = own == names_;  // Two of ImageNet's classes have one name.
  std::multimap<std::string_view, std::int64_t> places;
  for (const std::string& name : names_) places.emplace(name, places.size());
  for (const std::string& name : own) {
    if (!keeps_order && places.count(name) != 1) {
      throw InputError(fmt::format("{} has the class '{}', which is not one of those to be told apart: {}",
                                   base::printable(table.paths().front()), base::excerpt(name),
                                   base::excerpt(fmt::to_string(fmt::join(names_, ", ")), 200)));
    }
    by_number_.push_back(keeps_order ? std::ssize(by_number_) : places.find(name)->second);
    if (is_text_) by_name_[name] = by_number_.back();
  }
}

void TableLabels::describe(Origin& origin) const {
  const auto [least, greatest] = range_.value_or(std::pair(0, 0));
  origin.class_names = names_;
  origin.one_class = std::max<std::int64_t>(least, 0) == greatest;
  origin.least_label = names_.empty() ? std::max<std::int64_t>(least, 0) : 0;
}

std::int64_t TableLabels::label_of(const storage::Cell& cell, const storage::ElementType& element) const {
  if (is_text_) {
    const auto found = by_name_.find(cell.bytes);
    if (found == by_name_.end()) throw InputError("has a name that it did not have when it was opened");
    return found->second;
  }
  const std::int64_t label = element.integer_at(cell.bytes.data());
  if (label == -1) throw InputError("is -1, which marks a row that has no label");
  if (label < 0 || static_cast<std::size_t>(label) >= (by_number_.empty() ? classes_ : by_number_.size()))
    throw InputError(fmt::format("is {}, which is not the number of one of its classes", label));
  return by_number_.empty() ? label : by_number_[label];
}

}  // namespace ringside::pipeline
