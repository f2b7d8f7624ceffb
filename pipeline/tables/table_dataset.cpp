// Turns a table's rows into samples.

#include "pipeline/tables/table_dataset.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/fields.hpp"
#include "pipeline/formats/formats.hpp"
#include "pipeline/image/image_dataset.hpp"
#include "pipeline/tables/column_choice.hpp"
#include "pipeline/tables/table_blocks.hpp"
#include "pipeline/tables/table_labels.hpp"
#include "platform/base/random.hpp"

namespace ringside::pipeline {
namespace {

using storage::Cell;
using storage::Column;

InputError bad_cell(const Table& table, std::size_t row, std::size_t column, const std::string& problem) {
  return InputError{
      fmt::format("{}: the column '{}' {}", table.name(row), base::excerpt(table.columns()[column].name), problem)};
}

std::size_t place_of(const Table& table, const std::string& name) {
  return std::ranges::find(table.columns(), name, &Column::name) - table.columns().begin();
}

/// A column of image files. The table as a whole has the labels and the fingerprint.
class ImageColumn final : public FileSet {
 public:
  ImageColumn(const Table& table, const TableBlocks& blocks, std::size_t column)
      : table_(table), blocks_(blocks), column_(column) {}

  [[nodiscard]] std::size_t size() const override { return table_.size(); }
  [[nodiscard]] std::optional<std::size_t> classes() const override { return std::nullopt; }
  [[nodiscard]] bool read_ahead(std::size_t /*index*/) const override { return true; }
  [[nodiscard]] std::string name(std::size_t index) const override { return table_.name(index); }
  [[nodiscard]] std::uint64_t index_hash() const override { return table_.fingerprint(); }

  std::int64_t load(std::size_t index, std::string& bytes) const override {
    const TableBlocks::Row row = blocks_.row(index);
    const Cell cell = row.cell(column_);
    if (cell.problem != nullptr) throw bad_cell(table_, index, column_, cell.problem);
    bytes = cell.bytes;
    return 0;
  }

 private:
  const Table& table_;
  const TableBlocks& blocks_;
  std::size_t column_;
};

class TableRows final : public BuiltinDataset {
 public:
  TableRows(std::shared_ptr<const Table> table, const ColumnChoice& choice, TableFormat format,
            const TableRequest& request)
      : table_(std::move(table)), predicts_next_(choice.predicts_next_tokens()), fingerprint_(table_->fingerprint()) {
    fields_.push_back({kInputField, pipeline::place_of(*table_, choice.input)});
    if (!choice.target.empty() && !predicts_next_) add_target(pipeline::place_of(*table_, choice.target), request);
    for (const std::string& name : choice.extra) fields_.push_back({name, pipeline::place_of(*table_, name)});
    const auto images = std::ranges::count(table_->columns(), Column::Kind::kImage, &Column::kind);
    blocks_.emplace(table_, labels_ ? std::optional(label_column_) : std::nullopt, labels_ ? labels_->classes() : 0,
                    1 + images);
    spec_.target = no_target();
    for (Field& field : fields_) {
      if (column_of(field).kind == Column::Kind::kImage) {
        open_images(field, request);
      } else {
        find_shape(field, choice, format, request);
      }
      describe(field);
    }
    describe_classes(request.options);
    layout_.emplace(spec_, 1);
  }

  [[nodiscard]] std::size_t size() const override { return table_->size(); }
  [[nodiscard]] SampleSpec spec() const override { return spec_; }
  [[nodiscard]] std::string name(std::size_t index) const override { return table_->name(index); }
  [[nodiscard]] std::uint64_t fingerprint() const override { return fingerprint_; }
  [[nodiscard]] const Blocks* blocks() const override { return &*blocks_; }
  [[nodiscard]] bool decodes_images() const override { return fields_.front().images != nullptr; }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return decodes_images() ? fields_.front().images->normalization() : std::nullopt;
  }

  /// All images get the same seed, so those of one size get the same crop.
  void read(std::size_t index, const Sample& sample) const override {
    checked(index, [&] {
      write_values(index, sample);
      for (const Field& field : fields_) {
        if (field.images) field.images->read(index, {sample.field(field.name), {}, sample.seed, sample.costs});
      }
    });
  }

  void verify(std::size_t index) const override {
    checked(index, [&] {
      verify_values(index);
      for (const Field& field : fields_) {
        if (field.images) field.images->verify(index);
      }
    });
  }

  /// The footers say which groups have nulls or rows without a label.
  void throw_if_damaged(bool may_skip) const override {
    for (const Table::Group& group : table_->groups()) {
      const auto& range = group.chunks[label_column_].range;
      const bool is_suspect =
          std::ranges::any_of(group.chunks, &storage::Chunk::has_nulls) || (labels_ && range && range->first < 0);
      for (std::size_t row = 0; is_suspect && !may_skip && row < group.rows; ++row) verify_values(group.first + row);
    }
  }

 private:
  struct Field {
    std::string name;
    std::size_t column;
    TensorSpec tensor{};
    /// Rows may be shorter than the tensor. Padded ones have no field for their length.
    bool varies = false;
    bool is_padded = false;
    std::shared_ptr<const BuiltinDataset> images{};
  };

  [[nodiscard]] const Column& column_of(const Field& field) const { return table_->columns()[field.column]; }

  void add_target(std::size_t column, const TableRequest& request) {
    const Column& stored = table_->columns()[column];
    const DatasetOptions& options = request.options;
    are_targets_real_ = options.float_targets || !stored.element.is_integer() ||
                        (request.training != nullptr && request.training->spec().target.type == DataType::kFloat32);
    if (stored.is_list() || (stored.is_number() && are_targets_real_)) return fields_.push_back({kTargetField, column});
    const auto& names = request.training != nullptr ? request.training->origin.class_names : options.class_names;
    labels_.emplace(*table_, column, names, request.team);
    label_column_ = column;
    if (!labels_->any() && request.training != nullptr) labels_.reset();
  }

  void open_images(Field& field, const TableRequest& request) {
    Transform transform = request.transform;
    if (field.name != kInputField) transform.normalization.reset();  // The device normalises only the input.
    field.images = decode_images(std::make_unique<ImageColumn>(*table_, *blocks_, field.column), transform,
                                 request.options.apply_exif);
    field.tensor = field.images->spec().input;
    if (field.name == kInputField) spec_.channels_last = field.images->spec().channels_last;
    origin.transform = std::make_shared<Transform>(request.transform);
    origin.image_fields.push_back(field.name);
    add_to_fingerprint(transform.canonical() + (request.options.apply_exif ? "exif" : ""));
  }

  void find_shape(Field& field, const ColumnChoice& choice, TableFormat format, const TableRequest& request) {
    const Column& column = column_of(field);
    const bool is_target = field.name == kTargetField;
    const bool are_tokens = column.kind == Column::Kind::kText || (predicts_next_ && field.name == kInputField);
    field.tensor.type = column.element.natural_type();
    if (is_target || are_tokens)
      field.tensor.type = is_target && are_targets_real_ ? DataType::kFloat32 : DataType::kInt64;
    if (column.is_number()) return;

    std::optional<std::size_t> bound;
    if (const auto given = choice.bounds.find(column.name); given != choice.bounds.end()) bound = given->second;
    field.varies = bound.has_value();
    if (request.training != nullptr) {
      const SampleSpec theirs = request.training->spec();
      const std::vector<FieldSpec> all = theirs.fields();
      const std::vector<std::size_t>& shape = all[field_number(all, field.name)].tensor.shape;
      field.varies = base::is_among(field.name, theirs.varying);
      if ((field.varies || are_tokens) && !shape.empty()) bound = shape.front();
    }
    CellShapes shapes = shapes_in(*table_, field.column, !bound, request.team);
    if (!bound && request.training == nullptr && shapes.vary)
      shapes.largest[0] = std::max(shapes.largest[0], longest_in_test_set(column.name, format, request));
    field.tensor.shape = shapes.largest;
    field.tensor.shape[0] = bound.value_or(shapes.largest[0]);
    // The targets of next tokens show the padding, so it needs no length.
    field.is_padded = predicts_next_ && field.name == kInputField;
    field.varies = field.varies || (shapes.vary && !field.is_padded && request.training == nullptr);
  }

  static std::size_t longest_in_test_set(const std::string& name, TableFormat format, const TableRequest& request) {
    try {
      const Paths files = request.test_files();
      if (files.empty()) return 0;
      const Table test(files, format, [&](const std::vector<Column>& columns) {
        return choose_columns(columns, {.input = name}, true).used();
      });
      return test.columns()[0].is_number() ? 0 : shapes_in(test, 0, true, {}).largest[0];
    } catch (const InputError&) {
      return 0;  // Whoever opens the test set says what is wrong.
    }
  }

  void describe(const Field& field) {
    if (field.name == kInputField) {
      spec_.input = field.tensor;
    } else if (field.name == kTargetField) {
      spec_.target = field.tensor;
    } else {
      spec_.extra.push_back({field.name, field.tensor});
    }
    if (field.varies) spec_.varying.push_back(field.name);
  }

  void describe_classes(const DatasetOptions& options) {
    const auto target = std::ranges::find(fields_, kTargetField, &Field::name);
    if (options.vocabulary != 0) spec_.classes = options.vocabulary;
    if (labels_) {
      spec_.target = {DataType::kInt64};
      spec_.classes = std::max<std::size_t>(labels_->classes(), 1);
      labels_->describe(origin);
    } else if (predicts_next_) {
      spec_.target = spec_.input;
      origin.is_text = column_of(fields_.front()).kind == Column::Kind::kText;
      if (origin.is_text && !spec_.classes) spec_.classes = 256;
    } else if (target != fields_.end() && target->tensor.type == DataType::kInt64) {
      if (!column_of(*target).class_names.empty()) spec_.classes = column_of(*target).class_names.size();
      if (!spec_.classes) origin.why_no_classes = "the targets are lists, and --vocabulary does not give their classes";
    } else {
      spec_.classes.reset();
      if (target != fields_.end())
        origin.why_no_classes = fmt::format("the targets are {}, and not one class's number for each sample",
                                            describe_tensor(spec_.target));
    }
    for (const std::string& name : origin.class_names) add_to_fingerprint(name);
  }

  void add_to_fingerprint(const std::string& text) {
    fingerprint_ = XXH3_64bits_withSeed(text.data(), text.size(), fingerprint_);
  }

  /// A file that has changed only looks like damage, or like a sound sample.
  template <class Read>
  void checked(std::size_t index, Read read) const {
    try {
      read();
    } catch (const InputError&) {
      table_->check(table_->group_of(index));
      throw;
    }
    table_->check(table_->group_of(index));
  }

  void verify_values(std::size_t index) const {
    thread_local std::vector<std::byte> slot;
    slot.resize(layout_->bytes);
    write_values(index, layout_->sample_at(slot.data(), 0));
  }

  /// All but the images.
  void write_values(std::size_t index, const Sample& sample) const {
    const TableBlocks::Row row = blocks_->row(index);
    const Table::Group& group = table_->group_of(index);
    const auto with_cell = [&](std::size_t column, auto use) {
      const Cell cell = row.cell(column);
      if (cell.problem != nullptr) throw bad_cell(*table_, index, column, cell.problem);
      try {
        use(cell, table_->element(group, column));
      } catch (const InputError& error) {
        throw bad_cell(*table_, index, column, error.what());
      }
    };
    for (const Field& field : fields_) {
      with_cell(field.column, [&](const Cell& cell, const storage::ElementType& element) {
        if (!field.images) write_cell(field, cell, element, sample);
      });
    }
    if (!labels_) return;
    with_cell(label_column_, [&](const Cell& cell, const storage::ElementType& element) {
      const std::int64_t label = labels_->label_of(cell, element);
      std::memcpy(sample.target.data(), &label, sizeof label);
    });
  }

  void write_cell(const Field& field, const Cell& cell, const storage::ElementType& element,
                  const Sample& sample) const {
    const std::vector<std::size_t>& shape = field.tensor.shape;
    const std::span own(cell.shape.begin(), shape.size());
    const bool may_be_short = field.varies || field.is_padded;
    if (may_be_short && own[0] > shape[0])
      throw InputError(fmt::format("has a length of {}, and the bound is {}: see --pad", own[0], shape[0]));
    const std::ptrdiff_t free_axes = may_be_short ? 1 : 0;
    if ((!may_be_short || own[0] != 0) && !std::equal(own.begin() + free_axes, own.end(), shape.begin() + free_axes)) {
      throw InputError(fmt::format("has the shape [{}], and other rows [{}]{}", fmt::join(own, ", "),
                                   fmt::join(shape, ", "), may_be_short ? "" : "; if its length varies, see --pad"));
    }
    const std::size_t count = cell.bytes.size() / element.bytes;
    const std::span room = field.varies ? sample.field(field.name, own[0]) : sample.field(field.name);
    if (count != 0) element.convert(cell.bytes.data(), element.bytes, count, field.tensor.type, room.data());
    if (sample.costs != nullptr) sample.costs->bytes_read += cell.bytes.size();
    if (!field.is_padded) return;
    // The input keeps its last token, which has no target, so that it stays in line with a mask.
    constexpr std::size_t kWidth = sizeof kIgnoredTarget;
    std::ranges::fill(sample.input.subspan(count * kWidth), std::byte{0});
    const std::size_t targets = std::max<std::size_t>(count, 1) - 1;
    std::ranges::copy(sample.input.subspan(kWidth, targets * kWidth), sample.target.begin());
    for (std::size_t at = targets * kWidth; at < sample.target.size(); at += kWidth)
      std::memcpy(&sample.target[at], &kIgnoredTarget, kWidth);
  }

  std::shared_ptr<const Table> table_;
  bool predicts_next_;
  bool are_targets_real_ = false;
  std::uint64_t fingerprint_;
  std::optional<TableLabels> labels_;
  std::size_t label_column_ = 0;
  std::optional<TableBlocks> blocks_;
  /// The input is the first. A target of one class for each sample is not among them.
  std::vector<Field> fields_;
  SampleSpec spec_;
  std::optional<detail::SlotLayout> layout_;
};

/// Running text, or tokens that are to be cut to a length, as the documents of a language model.
std::shared_ptr<BuiltinDataset> cut_into_sequences(const Table& table, const TableRequest& request) {
  const auto for_each = [&](const TakeDocument& take) {
    for (const Table::Group& group : table.groups()) {
      const storage::ElementType& element = table.element(group, 0);
      table.for_each_cell(group, 0, [&](std::size_t row, const Cell& cell) {
        if (cell.problem != nullptr) throw bad_cell(table, row, 0, cell.problem);
        take(group.file, group.first_in_file + row - group.first, {cell.bytes, element.bytes, element.kind == 'i'});
      });
    }
  };
  const auto spec = request.training != nullptr ? std::optional(request.training->spec()) : std::nullopt;
  auto data = open_documents(table.paths(), "row", for_each, request.options, spec ? &*spec : nullptr);
  data->origin.is_text = table.columns()[0].kind == Column::Kind::kText;
  return data;
}

}  // namespace

std::shared_ptr<BuiltinDataset> open_table(const Paths& files, TableFormat format, const TableRequest& request) {
  DatasetOptions options = request.options;
  if (request.training != nullptr && !request.training->origin.input_column.empty()) {
    options.input = request.training->origin.input_column;
    options.target = request.training->origin.target_column;
  }
  ColumnChoice choice;
  std::vector<Column> all;
  const auto table = std::make_shared<Table>(files, format, [&](const std::vector<Column>& columns) {
    all = columns;
    choice = choose_columns(columns, options, request.training != nullptr && !options.input.empty());
    return choice.used();
  });
  const bool is_cut = choice.predicts_next_tokens() && choice.extra.empty() && choice.bounds.empty() &&
                      (table->columns()[0].kind == Column::Kind::kText || options.sequence_length != 0);
  if (options.sequence_length != 0 && !is_cut)
    throw InputError("--sequence-length cuts a column that is its own target and has no other fields: see --pad");
  const auto data =
      is_cut ? cut_into_sequences(*table, request) : std::make_shared<TableRows>(table, choice, format, request);
  Origin& origin = data->origin;
  origin.input_column = choice.input;
  origin.target_column = choice.target;
  if (data->spec().target == no_target())
    origin.why_no_classes =
        "the rows have no labels: name a column with --target. The columns are " + list_columns(all);
  for (const Column& column : all) {
    if (base::is_among(column.name, choice.used())) continue;
    origin.leave_out({"columns", 1, column.name});
    if (choice.predicts_next_tokens() && column.name == "attention_mask")
      origin.warnings.emplace_back(
          "the column attention_mask is not read, so padding that is stored in the rows counts as tokens");
  }
  return data;
}

}  // namespace ringside::pipeline
