#include "pipeline/tables/column_field.hpp"

#include <fmt/format.h>

#include "pipeline/fields.hpp"
#include "pipeline/tables/column_choice.hpp"
#include "pipeline/tables/column_scan.hpp"

namespace ringside::pipeline {
namespace {

std::size_t longest_in_test_set(const std::string& name, const TableRequest& request) {
  try {
    const Paths files = request.test_files();
    if (files.empty()) return 0;
    const Table test(files, request.format,
                     [&](const auto& columns) { return choose_columns(columns, {.input = name}, true).used(); });
    // With no team, since an error here would stop only the rank that met it.
    return test.columns()[0].is_list() || test.columns()[0].kind == storage::Column::Kind::kText
               ? shapes_in(test, 0, true, {}).largest[0]
               : 0;
  } catch (const InputError&) {
    return 0;  // Whoever opens the test set says what is wrong.
  }
}

}  // namespace

ColumnField::ColumnField(const Table& table, Use use, const TableRequest& request)
    : use_(std::move(use)), varies_(use_.bound.has_value()) {
  const storage::Column& column = table.columns()[use_.column];
  const bool are_tokens = column.kind == storage::Column::Kind::kText || use_.has_next_tokens;
  tensor_.type = use_.type.value_or(are_tokens ? DataType::kInt64 : column.element.natural_type());
  std::optional<std::size_t> bound = use_.bound;
  if (request.training != nullptr) {
    const SampleSpec theirs = request.training->spec();
    const std::vector<FieldSpec> all = theirs.fields();
    const auto& [type, shape] = all[field_number(all, use_.name)].tensor;
    // In JSON, real numbers that happen to be whole look like integers.
    if (type == DataType::kFloat32 && request.format == TableFormat::kJsonLines) tensor_.type = type;
    varies_ = base::is_among(use_.name, theirs.varying);
    if ((varies_ || are_tokens) && !shape.empty()) bound = shape.front();
  }
  if (column.is_number()) {
    varies_ = false;
    return;
  }
  const CellShapes shapes = shapes_in(table, use_.column, !bound, request.team);
  tensor_.shape = shapes.largest;
  if (bound) {
    tensor_.shape[0] = *bound;
  } else if (shapes.vary && request.training == nullptr) {
    tensor_.shape[0] = std::max(tensor_.shape[0], longest_in_test_set(column.name, request));
    varies_ = !use_.has_next_tokens;
  }
}

void ColumnField::write(const storage::Cell& cell, const storage::ElementType& element, const Sample& sample) const {
  const std::vector<std::size_t>& shape = tensor_.shape;
  const std::span own(cell.shape.begin(), shape.size());
  const bool may_be_short = varies_ || use_.has_next_tokens;
  if (may_be_short && own[0] > shape[0])
    throw InputError(fmt::format("has a length of {}, and the bound is {}: see --pad", own[0], shape[0]));
  const std::ptrdiff_t free_axes = may_be_short ? 1 : 0;
  if ((!may_be_short || own[0] != 0) && !std::equal(own.begin() + free_axes, own.end(), shape.begin() + free_axes)) {
    throw InputError(fmt::format("has the shape [{}], and other rows [{}]{}", fmt::join(own, ", "),
                                 fmt::join(shape, ", "), may_be_short ? "" : "; if its length varies, see --pad"));
  }
  const std::size_t count = cell.bytes.size() / element.bytes;
  const std::span room = varies_ ? sample.field(use_.name, own[0]) : sample.field(use_.name);
  if (count != 0) element.convert(cell.bytes.data(), element.bytes, count, tensor_.type, room.data());
  std::ranges::fill(room.subspan(count * size_of(tensor_.type)), std::byte{0});
  if (sample.costs != nullptr) sample.costs->bytes_read += cell.bytes.size();
}

}  // namespace ringside::pipeline
