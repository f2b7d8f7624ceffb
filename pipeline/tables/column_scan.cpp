#include "pipeline/tables/column_scan.hpp"

#include <fmt/core.h>

#include "platform/base/json.hpp"

namespace ringside::pipeline {
namespace {

using Range = std::optional<std::pair<std::int64_t, std::int64_t>>;

void widen(Range& range, const Range& more) {
  if (more)
    range = std::pair(std::min(range.value_or(*more).first, more->first),
                      std::max(range.value_or(*more).second, more->second));
}

/// Has `add` fold each file's usable cells into a value, and gives those values to `use`.
template <class Value, class Add, class Use>
void scan(const Table& table, std::size_t column, const char* what, const storage::Team& team, Add add, Use use) {
  const auto make = [&](std::size_t file) {
    Value value{};
    for (auto own = std::ranges::lower_bound(table.groups(), file, {}, &Table::Group::file);
         own != table.groups().end() && own->file == file; ++own) {
      const Table::Group& group = *own;
      table.for_each_row(group, {column}, [&](std::size_t /*index*/, const storage::Rows& rows, std::size_t row) {
        if (const storage::Cell cell = rows.cell(0, row); cell.problem == nullptr) add(value, group, cell);
      });
    }
    std::string bytes;
    nlohmann::json::to_cbor(nlohmann::json(value), bytes);
    return bytes;
  };
  storage::for_each_index(
      table.paths(), fmt::format("{} of {}", what, table.columns()[column].name), team, make,
      [&](std::size_t /*file*/, const std::string& bytes) { use(nlohmann::json::from_cbor(bytes).get<Value>()); });
}

/// By the table's first rows.
CellShapes first_shapes(const Table& table, std::size_t column) {
  constexpr std::size_t kRows = 64;
  const std::size_t axes = table.columns()[column].axes.size();
  const auto rows = table.read(table.groups().front(), {column}, kRows)();
  CellShapes shapes;
  for (std::size_t row = 0; row < rows->size(); ++row) {
    const storage::Cell cell = rows->cell(0, row);
    if (cell.problem != nullptr) continue;
    if (shapes.largest.empty() && !cell.bytes.empty())
      shapes.largest.assign(cell.shape.begin(), cell.shape.begin() + axes);
    shapes.vary = shapes.vary || shapes.largest.empty() || cell.shape[0] != shapes.largest[0];
  }
  if (shapes.largest.empty() && axes > 1)
    throw InputError(fmt::format("{}: the column '{}' is empty there and in the next rows, so its shape is unknown",
                                 table.name(0), base::excerpt(table.columns()[column].name)));
  if (shapes.largest.empty()) shapes = {{1}, true};
  return shapes;
}

}  // namespace

CellShapes shapes_in(const Table& table, std::size_t column, bool needs_length, const storage::Team& team) {
  const storage::Column& stored = table.columns()[column];
  if (stored.is_list() && std::ranges::count(stored.axes, 0) == 0) return {stored.axes};
  const bool is_row = stored.axes.size() <= 1;
  CellShapes shapes = stored.kind == storage::Column::Kind::kText || (is_row && !needs_length)
                          ? CellShapes{{1}, true}
                          : first_shapes(table, column);
  const std::size_t elements = storage::array_bytes(1, shapes.largest).value_or(0);
  const auto is_even = [&](const Table::Group& group) { return group.chunks[column].values == group.rows * elements; };
  if (!needs_length || (!shapes.vary && std::ranges::all_of(table.groups(), is_even))) return shapes;
  Range lengths;
  scan<Range>(
      table, column, "lengths", team,
      [](Range& range, const Table::Group& /*group*/, const storage::Cell& cell) {
        widen(range, std::pair<std::int64_t, std::int64_t>(cell.shape[0], cell.shape[0]));
      },
      [&](const Range& range) { widen(lengths, range); });
  const auto [shortest, longest] = lengths.value_or(std::pair(0, 0));
  shapes.largest[0] = std::max<std::int64_t>(longest, 1);
  shapes.vary = shortest != longest || longest == 0 || stored.kind == storage::Column::Kind::kText;
  return shapes;
}

Range range_in(const Table& table, std::size_t column, const storage::Team& team) {
  Range all;
  const auto has_range = [&](const Table::Group& group) { return group.chunks[column].range.has_value(); };
  if (std::ranges::all_of(table.groups(), has_range)) {
    for (const Table::Group& group : table.groups()) widen(all, group.chunks[column].range);
    return all;
  }
  scan<Range>(
      table, column, "range", team,
      [&](Range& range, const Table::Group& group, const storage::Cell& cell) {
        const std::int64_t value = table.element(group, column).integer_at(cell.bytes.data());
        widen(range, std::pair(value, value));
      },
      [&](const Range& range) { widen(all, range); });
  return all;
}

std::set<std::string> texts_in(const Table& table, std::size_t column, const storage::Team& team) {
  constexpr std::size_t kMaxClasses = 100'000;
  constexpr std::size_t kLongestName = 256;
  const auto add = [&](std::set<std::string>& names, std::string_view name) {
    names.emplace(name);
    if (names.size() <= kMaxClasses && name.size() <= kLongestName) return;
    throw InputError(fmt::format(
        "{}: the texts of the target '{}' cannot name classes: the limits are {} names of {} bytes. See --target",
        base::printable(table.paths().front()), base::excerpt(table.columns()[column].name), kMaxClasses,
        kLongestName));
  };
  std::set<std::string> all;
  scan<std::set<std::string>>(
      table, column, "texts", team,
      [&](auto& names, const Table::Group& /*group*/, const storage::Cell& cell) { add(names, cell.bytes); },
      [&](const std::set<std::string>& names) {
        for (const std::string& name : names) add(all, name);
      });
  return all;
}

}  // namespace ringside::pipeline
