// Turns a table's rows into samples.

#include "pipeline/tables/table_dataset.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/fields.hpp"
#include "pipeline/formats/formats.hpp"
#include "pipeline/image/image_dataset.hpp"
#include "pipeline/tables/column_choice.hpp"
#include "pipeline/tables/column_field.hpp"
#include "pipeline/tables/table_blocks.hpp"
#include "pipeline/tables/table_labels.hpp"

namespace ringside::pipeline {
namespace {

using storage::Cell;
using storage::Column;
using storage::ElementType;

/// Calls `use` with a row's value in a column and its type, and puts the row and the column before any complaint.
template <class Use>
void with_cell(const Table& table, std::size_t row, std::size_t column, const Cell& cell, Use use) {
  try {
    if (cell.problem != nullptr) throw InputError(cell.problem);
    use(cell, table.element(table.group_of(row), column));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: the column '{}' {}", table.name(row), base::excerpt(table.columns()[column].name),
                                 error.what()));
  }
}

/// Which of a row's tokens are no padding: [first, end). Tokenizers pad at one end or the other.
std::pair<std::size_t, std::size_t> unmasked(const Cell& mask, const ElementType& element, std::size_t tokens) {
  if (mask.shape[0] != tokens) throw InputError(fmt::format("has {} values for {} tokens", mask.shape[0], tokens));
  const std::size_t first = mask.bytes.find_first_not_of('\0');
  if (first == std::string_view::npos) return {0, 0};
  return {first / element.bytes, mask.bytes.find_last_not_of('\0') / element.bytes + 1};
}

/// The input keeps its last token, which has no target, so that it stays in line with other fields.
void write_next_tokens(const Sample& sample, std::size_t first, std::size_t end) {
  constexpr std::size_t kWidth = sizeof kIgnoredTarget;
  for (std::size_t at = 0; at < sample.target.size() / kWidth; ++at) {
    const bool has_next = at >= first && at + 1 < end;
    std::memcpy(&sample.target[at * kWidth],
                has_next ? static_cast<const void*>(&sample.input[(at + 1) * kWidth]) : &kIgnoredTarget, kWidth);
  }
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
    with_cell(table_, index, column_, row.cell(column_),
              [&](const Cell& cell, auto& /*element*/) { bytes = cell.bytes; });
    return 0;
  }

 private:
  const Table& table_;
  const TableBlocks& blocks_;
  std::size_t column_;
};

class TableRows final : public BuiltinDataset {
 public:
  TableRows(std::shared_ptr<const Table> table, const ColumnChoice& choice, const TableRequest& request)
      : table_(std::move(table)),
        labels_(labels_in(*table_, choice, request)),
        blocks_(table_, labels_ ? &*labels_ : nullptr,
                1 + std::ranges::count(table_->columns(), Column::Kind::kImage, &Column::kind)),
        predicts_next_(choice.predicts_next_tokens()),
        fingerprint_(table_->fingerprint()) {
    spec_.input = add_field(kInputField, choice.input, choice, request);
    add_target(choice, request);
    for (const std::string& name : choice.extra) spec_.extra.push_back({name, add_field(name, name, choice, request)});
    if (!choice.mask.empty()) mask_ = table_->place_of(choice.mask);
    layout_.emplace(spec_, 1);
  }

  [[nodiscard]] std::size_t size() const override { return table_->size(); }
  [[nodiscard]] SampleSpec spec() const override { return spec_; }
  [[nodiscard]] std::string name(std::size_t index) const override { return table_->name(index); }
  [[nodiscard]] std::uint64_t fingerprint() const override {
    std::uint64_t hash = fingerprint_;
    for (const std::vector<std::uint64_t>& labels : blocks_.some_labels())
      hash = XXH3_64bits_withSeed(labels.data(), labels.size() * sizeof labels[0], hash);
    return hash;
  }
  [[nodiscard]] const Blocks* blocks() const override { return &blocks_; }
  [[nodiscard]] bool decodes_images() const override {
    return !images_.empty() && images_.front().field == kInputField;
  }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return decodes_images() ? images_.front().data->normalization() : std::nullopt;
  }

  /// All images get the same seed, so those of one size get the same crop.
  void read(std::size_t index, const Sample& sample) const override {
    checked(index, [&] {
      write_values(index, sample);
      for (const Images& some : images_)
        some.data->read(index, {sample.field(some.field), {}, sample.seed, sample.costs});
    });
  }

  void verify(std::size_t index) const override {
    checked(index, [&] {
      verify_values(index);
      for (const Images& some : images_) some.data->verify(index);
    });
  }

  /// The footers say which groups have nulls or rows without a label.
  void throw_if_damaged(bool may_skip) const override {
    for (const Table::Group& group : table_->groups()) {
      const bool is_suspect =
          std::ranges::any_of(group.chunks, &storage::Chunk::has_nulls) || (labels_ && labels_->may_lack_one(group));
      for (std::size_t row = 0; is_suspect && !may_skip && row < group.rows; ++row) verify_values(group.first + row);
    }
  }

 private:
  struct Images {
    std::string field;
    std::size_t column;
    std::shared_ptr<const BuiltinDataset> data;
  };

  static bool has_real_targets(const Column& column, const TableRequest& request) {
    return request.options.float_targets || !column.element.is_integer() ||
           (request.training != nullptr && request.training->spec().target.type == DataType::kFloat32);
  }

  /// Empty unless the target is one class for each row.
  static std::optional<TableLabels> labels_in(const Table& table, const ColumnChoice& choice,
                                              const TableRequest& request) {
    if (choice.target.empty() || choice.predicts_next_tokens()) return std::nullopt;
    const Column& column = table.columns()[table.place_of(choice.target)];
    if (column.is_list() || (column.is_number() && has_real_targets(column, request))) return std::nullopt;
    const auto& names =
        request.training != nullptr ? request.training->origin.class_names : request.options.class_names;
    return TableLabels(table, table.place_of(choice.target), names, request.team);
  }

  TensorSpec add_field(const std::string& field, const std::string& column, const ColumnChoice& choice,
                       const TableRequest& request, std::optional<DataType> type = {}) {
    const std::size_t place = table_->place_of(column);
    if (table_->columns()[place].kind == Column::Kind::kImage) return add_images(field, place, request);
    ColumnField::Use use{field, place, type, {}, predicts_next_ && field == kInputField};
    if (choice.bounds.contains(column)) use.bound = choice.bounds.at(column);
    if (values_.emplace_back(*table_, use, request).varies()) spec_.varying.push_back(field);
    return values_.back().spec().tensor;
  }

  TensorSpec add_images(const std::string& field, std::size_t column, const TableRequest& request) {
    Transform transform = request.transform;
    if (field != kInputField) transform.normalization.reset();  // The device normalises only the input.
    const auto data =
        decode_images(std::make_unique<ImageColumn>(*table_, blocks_, column), transform, request.options.apply_exif);
    images_.push_back({field, column, data});
    if (field == kInputField) {
      spec_.channels_last = data->spec().channels_last;
      origin.transform = data->origin.transform;
    }
    origin.image_fields.push_back(field);
    add_to_fingerprint(transform.canonical() + (request.options.apply_exif ? "exif" : ""));
    return data->spec().input;
  }

  void add_target(const ColumnChoice& choice, const TableRequest& request) {
    if (labels_ && !labels_->any() && request.training != nullptr) {
      labels_.reset();
      spec_.target = no_target();
      return;
    }
    if (choice.target.empty()) {
      spec_.target = no_target();
      return;
    }
    if (labels_) {
      spec_.classes = std::max<std::size_t>(labels_->classes(), 1);
      labels_->describe(origin);
      for (const std::string& name : origin.class_names) add_to_fingerprint(name);
      return;
    }
    const Column& column = table_->columns()[table_->place_of(choice.target)];
    if (!predicts_next_ && has_real_targets(column, request)) {
      spec_.target = add_field(kTargetField, choice.target, choice, request, DataType::kFloat32);
      origin.why_no_classes =
          fmt::format("the targets are {}, and not one class's number for each sample", describe_tensor(spec_.target));
      return;
    }
    spec_.target =
        predicts_next_ ? spec_.input : add_field(kTargetField, choice.target, choice, request, DataType::kInt64);
    origin.is_text = column.kind == Column::Kind::kText;
    if (origin.is_text) spec_.classes = 256;
    if (!column.class_names.empty()) spec_.classes = column.class_names.size();
    if (request.options.vocabulary != 0) spec_.classes = request.options.vocabulary;
    if (!spec_.classes && !predicts_next_)
      origin.why_no_classes = "the targets are lists, and --vocabulary does not give their classes";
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

  /// All but the images, which it only finds to be there.
  void write_values(std::size_t index, const Sample& sample) const {
    const TableBlocks::Row row = blocks_.row(index);
    const auto with = [&](std::size_t column, auto use) { with_cell(*table_, index, column, row.cell(column), use); };
    for (const Images& some : images_) with(some.column, [](auto& /*cell*/, auto& /*element*/) {});
    for (const ColumnField& field : values_)
      with(field.column(), [&](const Cell& cell, const ElementType& element) { field.write(cell, element, sample); });
    if (labels_) {
      with(labels_->column(), [&](const Cell& cell, const ElementType& element) {
        const std::int64_t label = labels_->label_of(cell, element);
        std::memcpy(sample.target.data(), &label, sizeof label);
      });
    }
    if (!predicts_next_) return;
    std::pair<std::size_t, std::size_t> tokens{0, row.cell(0).shape[0]};
    if (mask_)
      with(*mask_,
           [&](const Cell& cell, const ElementType& element) { tokens = unmasked(cell, element, tokens.second); });
    write_next_tokens(sample, tokens.first, tokens.second);
  }

  std::shared_ptr<const Table> table_;
  std::optional<TableLabels> labels_;
  TableBlocks blocks_;
  bool predicts_next_;
  std::uint64_t fingerprint_;
  std::vector<Images> images_;
  std::vector<ColumnField> values_;
  std::optional<std::size_t> mask_;
  SampleSpec spec_;
  std::optional<detail::SlotLayout> layout_;
};

/// Running text, or tokens that are to be cut to a length, as the documents of a language model. A second column is
/// the tokens' mask.
std::shared_ptr<BuiltinDataset> cut_into_sequences(const Table& table, const TableRequest& request) {
  const bool has_mask = table.columns().size() > 1;
  const auto for_each = [&](const TakeDocument& take) {
    for (const Table::Group& group : table.groups()) {
      table.for_each_row(
          group, has_mask ? std::vector<std::size_t>{0, 1} : std::vector<std::size_t>{0},
          [&](std::size_t index, const storage::Rows& rows, std::size_t row) {
            Tokens tokens;
            with_cell(table, index, 0, rows.cell(0, row), [&](const Cell& cell, const ElementType& element) {
              tokens = {cell.bytes, element.bytes, element.kind == 'i'};
            });
            if (has_mask) {
              with_cell(table, index, 1, rows.cell(1, row), [&](const Cell& cell, const ElementType& element) {
                const auto [first, end] = unmasked(cell, element, tokens.count());
                tokens.bytes = tokens.bytes.substr(first * tokens.width, (end - first) * tokens.width);
              });
            }
            take(group.file, group.first_in_file + index - group.first, tokens);
          });
    }
  };
  const auto spec = request.training != nullptr ? std::optional(request.training->spec()) : std::nullopt;
  auto data = open_documents(table.paths(), "row", for_each, request.options, spec ? &*spec : nullptr);
  data->origin.is_text = table.columns()[0].kind == Column::Kind::kText;
  return data;
}

}  // namespace

std::shared_ptr<BuiltinDataset> open_table(const Paths& files, const TableRequest& request) {
  DatasetOptions options = request.options;
  const bool follows_training = request.training != nullptr && !request.training->origin.input_column.empty();
  if (follows_training) {
    options.input = request.training->origin.input_column;
    options.target = request.training->origin.target_column;
  }
  ColumnChoice choice;
  std::vector<Column> all;
  const auto table = std::make_shared<Table>(files, request.format, [&](const std::vector<Column>& columns) {
    all = columns;
    choice = choose_columns(columns, options, follows_training);
    return choice.used();
  });
  const bool is_cut = choice.predicts_next_tokens() && choice.extra.empty() && choice.bounds.empty() &&
                      (table->columns()[0].kind == Column::Kind::kText || options.sequence_length != 0);
  if (options.sequence_length != 0 && !is_cut)
    throw InputError("--sequence-length cuts a column that is its own target and has no other fields: see --pad");
  auto data = is_cut ? cut_into_sequences(*table, request) : std::make_shared<TableRows>(table, choice, request);
  Origin& origin = data->origin;
  origin.input_column = choice.input;
  origin.target_column = choice.target;
  if (data->spec().target == no_target())
    origin.why_no_classes =
        "the rows have no labels: name a column with --target. The columns are " + list_columns(all);
  for (const Column& column : all) {
    if (!base::is_among(column.name, choice.used())) origin.leave_out({"columns", 1, column.name});
  }
  return data;
}

}  // namespace ringside::pipeline
