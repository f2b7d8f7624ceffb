#pragma once

// What has to be known of a column before the first batch. The footers are asked first, and the column is read through
// only for what they cannot say.

#include <set>

#include "pipeline/tables/table.hpp"
#include "platform/storage/indexes.hpp"

namespace ringside::pipeline {

/// The shapes of the cells of a list or a text.
struct CellShapes {
  /// The first axis is the longest's.
  std::vector<std::size_t> largest{};
  bool vary = false;
};

/// Without `needs_length`, the first axis is left as in the first row.
CellShapes shapes_in(const Table& table, std::size_t column, bool needs_length, const storage::Team& team);

/// The least and the greatest of a column of integers. Empty if all are null.
std::optional<std::pair<std::int64_t, std::int64_t>> range_in(const Table& table, std::size_t column,
                                                              const storage::Team& team);

/// The different texts in a column, which are taken for the names of classes.
std::set<std::string> texts_in(const Table& table, std::size_t column, const storage::Team& team);

}  // namespace ringside::pipeline
