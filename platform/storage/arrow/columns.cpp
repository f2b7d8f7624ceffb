// Arrow's types as Ringside's columns, and its arrays as cells.

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/util/key_value_metadata.h>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/arrow/readers.hpp"

namespace ringside::storage {
namespace {

using arrow::Type;
using nlohmann::json;
using ArrayPointer = std::shared_ptr<arrow::Array>;

const arrow::DataType& plain(const arrow::DataType& type) {
  return type.id() == Type::EXTENSION ? *static_cast<const arrow::ExtensionType&>(type).storage_type() : type;
}

ArrayPointer plain(const ArrayPointer& array) {
  return array->type_id() == Type::EXTENSION ? static_cast<const arrow::ExtensionArray&>(*array).storage() : array;
}

bool is_text(Type::type id) { return id == Type::STRING || id == Type::LARGE_STRING || id == Type::STRING_VIEW; }
bool is_bytes(Type::type id) { return id == Type::BINARY || id == Type::LARGE_BINARY || id == Type::BINARY_VIEW; }

/// What Hugging Face's `datasets` says of each column.
json features_of(const arrow::Schema& schema) {
  try {
    const std::string text = schema.metadata() ? schema.metadata()->Get("huggingface").ValueOr("") : "";
    return base::parse_json(text).at("info").at("features").get<json::object_t>();
  } catch (const json::exception&) {
    return json::object();
  }
}

std::vector<std::string> class_names_in(const json& feature) {
  if (feature.is_array() && feature.size() == 1) return class_names_in(feature[0]);
  if (feature.contains("feature")) return class_names_in(feature["feature"]);
  std::vector<std::string> names;
  if (!feature.contains("names") || !feature["names"].is_array()) return names;
  for (const json& name : feature["names"]) names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  return names;
}

Column column_of(const arrow::Field& field, const json& feature) {
  Column column{.name = field.name(), .type = base::excerpt(field.type()->ToString(), 40)};
  const auto become = [&](Column::Kind kind, const std::string& type) {
    column.kind = kind;
    column.type = type;
  };
  const arrow::DataType* type = &plain(*field.type());
  const std::shared_ptr<arrow::Field> bytes =
      type->id() == Type::STRUCT ? static_cast<const arrow::StructType*>(type)->GetFieldByName("bytes") : nullptr;
  if (type->id() == Type::DICTIONARY) {
    type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
    if (!is_text(type->id()) && !arrow::is_numeric(type->id())) return column;
  }
  if (is_text(type->id())) become(Column::Kind::kText, "text");
  if (is_bytes((bytes ? bytes->type().get() : type)->id())) {
    // Sound and films are stored as images are.
    const std::string said = feature.contains("_type") && feature["_type"].is_string() ? feature["_type"] : "Image";
    const bool is_image = said == "Image" || said == "Value";
    become(is_image ? Column::Kind::kImage : Column::Kind::kOther, is_image ? "image" : base::lower_case(said));
  }
  std::string lists;
  std::vector<std::size_t> axes;
  for (; arrow::is_list(type->id()); type = &plain(*type->field(0)->type())) {
    const bool is_fixed = type->id() == Type::FIXED_SIZE_LIST;
    axes.push_back(is_fixed ? static_cast<const arrow::FixedSizeListType*>(type)->list_size() : 0);
    lists += is_fixed ? "list of " + std::to_string(axes.back()) + ' ' : "list of ";
  }
  if ((!arrow::is_numeric(type->id()) && type->id() != Type::BOOL) || axes.size() > Column::kMaxAxes) return column;
  const char unless_real = arrow::is_signed_integer(type->id()) ? 'i' : 'u';
  column.element = {arrow::is_floating(type->id()) ? 'f' : unless_real,
                    static_cast<std::size_t>(std::max(type->bit_width() / 8, 1))};
  column.axes = std::move(axes);
  if (column.element.is_integer()) column.class_names = class_names_in(feature);
  become(Column::Kind::kNumbers, lists + (column.class_names.empty() ? type->ToString() : "class label"));
  return column;
}

bool has_null(const arrow::Array& array, std::int64_t begin, std::int64_t end) {
  if (array.null_count() == 0) return false;
  while (begin < end && array.IsValid(begin)) ++begin;
  return begin < end;
}

/// Calls `use` with an array as the class of its type, which is one of three.
template <class First, class Second, class Third, class Use>
auto as_one_of(const arrow::Array& array, Use use) {
  if (array.type_id() == First::TypeClass::type_id) return use(static_cast<const First&>(array));
  if (array.type_id() == Second::TypeClass::type_id) return use(static_cast<const Second&>(array));
  return use(static_cast<const Third&>(array));
}

template <class Use>
auto as_list(const arrow::Array& array, Use use) {
  return as_one_of<arrow::ListArray, arrow::LargeListArray, arrow::FixedSizeListArray>(array, use);
}

constexpr const char* kNull = "is null";

/// One decoded column.
class Values {
 public:
  Values(const ArrayPointer& array, const Column& column) : leaf_(plain(array)), kind_(column.kind) {
    if (leaf_->type_id() == Type::STRUCT) {
      outer_.push_back(leaf_);
      leaf_ = static_cast<const arrow::StructArray&>(*leaf_).GetFieldByName("bytes");
    } else if (leaf_->type_id() == Type::DICTIONARY) {
      codes_ = std::static_pointer_cast<arrow::DictionaryArray>(leaf_);
      leaf_ = codes_->dictionary();
    }
    while (arrow::is_list(leaf_->type_id())) {
      outer_.push_back(leaf_);
      leaf_ = plain(as_list(*leaf_, [](auto& list) { return list.values(); }));
    }
    if (leaf_->type_id() != Type::BOOL) return;
    for (std::int64_t at = 0; at < leaf_->length(); ++at)
      unpacked_.push_back(static_cast<const arrow::BooleanArray&>(*leaf_).Value(at) ? 1 : 0);
  }

  [[nodiscard]] Cell cell(std::int64_t row) const {
    if (codes_ && codes_->IsNull(row)) return {.problem = kNull};
    if (codes_) row = codes_->GetValueIndex(row);
    return kind_ == Column::Kind::kNumbers ? numbers(row) : bytes(row);
  }

 private:
  [[nodiscard]] Cell bytes(std::int64_t row) const {
    if (!outer_.empty() && outer_[0]->IsNull(row)) return {.problem = kNull};
    constexpr const char* kOnlyPath =
        "has no bytes: it is null, or holds only the image's path (in datasets, save_to_disk and push_to_hub store the "
        "bytes, and to_parquet may not)";
    if (leaf_->IsNull(row)) return {.problem = outer_.empty() ? kNull : kOnlyPath};
    const auto view = [&](auto& array) { return std::string_view(array.GetView(row)); };
    using namespace arrow;
    const std::string_view text = kind_ == Column::Kind::kText
                                      ? as_one_of<StringArray, LargeStringArray, StringViewArray>(*leaf_, view)
                                      : as_one_of<BinaryArray, LargeBinaryArray, BinaryViewArray>(*leaf_, view);
    return {text, {text.size()}};
  }

  [[nodiscard]] Cell numbers(std::int64_t row) const {
    Cell cell;
    std::int64_t begin = row;
    std::int64_t end = row + 1;
    for (std::size_t axis = 0; axis < outer_.size() && begin < end; ++axis) {
      if (has_null(*outer_[axis], begin, end)) return {.problem = axis == 0 ? kNull : "has a null"};
      const bool is_even = as_list(*outer_[axis], [&](auto& list) {
        const std::int64_t length = list.value_length(begin);
        for (std::int64_t at = begin + 1; at < end; ++at) {
          if (list.value_length(at) != length) return false;
        }
        cell.shape[axis] = length;
        const std::int64_t count = (end - begin) * length;
        begin = list.value_offset(begin);
        end = begin + count;
        return true;
      });
      if (!is_even) return {.problem = "has lists of different lengths inside it"};
    }
    if (begin == end) return cell;
    if (has_null(*leaf_, begin, end)) return {.problem = outer_.empty() ? kNull : "has a null"};
    const bool is_bool = leaf_->type_id() == Type::BOOL;
    const std::int64_t width = is_bool ? 1 : leaf_->type()->byte_width();
    const char* values = is_bool ? unpacked_.data() : leaf_->data()->GetValues<char>(1, leaf_->offset() * width);
    cell.bytes = {values + begin * width, static_cast<std::size_t>((end - begin) * width)};
    return cell;
  }

  /// For a column that has each row's place in the leaf.
  std::shared_ptr<arrow::DictionaryArray> codes_;
  /// The lists around the leaf, or its struct.
  std::vector<ArrayPointer> outer_;
  ArrayPointer leaf_;
  Column::Kind kind_;
  /// Arrow packs booleans into bits.
  std::vector<char> unpacked_;
};

struct BatchRows final : Rows {
  [[nodiscard]] std::size_t size() const override { return rows; }
  [[nodiscard]] Cell cell(std::size_t column, std::size_t row) const override {
    return values[column].cell(static_cast<std::int64_t>(row));
  }

  std::size_t rows = 0;
  std::vector<Values> values;
};

}  // namespace

std::vector<Column> columns_of(const arrow::Schema& schema) {
  json features = features_of(schema);
  std::vector<Column> columns;
  for (const std::shared_ptr<arrow::Field>& field : schema.fields()) {
    if (schema.GetFieldIndex(field->name()) < 0)
      throw InputError("it has two columns called '" + base::excerpt(field->name()) + "'");
    columns.push_back(column_of(*field, features[field->name()]));
  }
  return columns;
}

std::unique_ptr<const Rows> rows_of(const std::shared_ptr<arrow::RecordBatch>& batch,
                                    const std::vector<Column>& columns, const std::vector<std::size_t>& wanted) {
  if (!batch) throw InputError("it has fewer rows than it says");
  auto rows = std::make_unique<BatchRows>();
  rows->rows = batch->num_rows();
  for (const std::size_t column : wanted) {
    const ArrayPointer array = batch->GetColumnByName(columns[column].name);
    if (!array || array->length() != batch->num_rows()) throw InputError("a column has fewer rows than it says");
    rows->values.emplace_back(array, columns[column]);
  }
  return rows;
}

}  // namespace ringside::storage
