// Formats that have no footer to describe them, and whose row groups are decoded whole: Arrow's own, and JSON Lines.

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/json/api.h>
#include <arrow/table.h>
#include <fmt/core.h>
#include <xxhash.h>

#include <bit>

#include "platform/base/text.hpp"
#include "platform/storage/arrow/readers.hpp"

namespace ringside::storage {
namespace {

using BatchPointer = std::shared_ptr<arrow::RecordBatch>;

std::shared_ptr<arrow::io::BufferReader> reader_of(std::string_view bytes) {
  return std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
}

Chunk measure(const Rows& rows, std::size_t place, const Column& column) {
  constexpr std::size_t kHashed = 4096;
  Chunk chunk;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const Cell cell = rows.cell(place, row);
    chunk.has_nulls = chunk.has_nulls || cell.problem != nullptr;
    // Only the start is hashed, so that images need not come from the disk.
    const std::string_view start = cell.bytes.substr(0, kHashed - std::min(kHashed, chunk.decoded_bytes));
    chunk.digest = XXH3_64bits_withSeed(start.data(), start.size(), chunk.digest + cell.bytes.size());
    chunk.decoded_bytes += cell.bytes.size();
    if (cell.problem != nullptr || !column.is_number() || !column.element.is_integer()) continue;
    const std::int64_t value = column.element.integer_at(cell.bytes.data());
    const auto [least, greatest] = chunk.range.value_or(std::pair(value, value));
    chunk.range = {std::min(least, value), std::max(greatest, value)};
  }
  chunk.values = chunk.decoded_bytes / column.element.bytes;
  return chunk;
}

class BatchFile : public TableFile {
 public:
  [[nodiscard]] const std::vector<Column>& columns() const final { return columns_; }
  [[nodiscard]] std::vector<std::size_t> groups() const final { return groups_; }

  [[nodiscard]] std::vector<Chunk> chunks(std::size_t group, const std::vector<std::size_t>& wanted) const final {
    const auto rows = read(group, wanted, groups_[group])();
    std::vector<Chunk> found;
    for (const std::size_t column : wanted) {
      Chunk& chunk = found.emplace_back(measure(*rows, found.size(), columns_[column]));
      if (!is_read_in_place()) chunk.page_bytes = chunk.decoded_bytes;
    }
    return found;
  }

  [[nodiscard]] GroupReader read(std::size_t group, const std::vector<std::size_t>& wanted,
                                 std::size_t rows_at_once) const final {
    const BatchPointer whole = decode(group, wanted);
    for (const std::size_t column : wanted) require_ok(whole->GetColumnByName(columns_[column].name)->ValidateFull());
    return [this, whole, wanted, count = static_cast<std::int64_t>(rows_at_once), next = std::int64_t{0}]() mutable {
      return rows_of(whole->Slice(std::exchange(next, std::min(next + count, whole->num_rows())), count), columns_,
                     wanted);
    };
  }

 protected:
  /// The result has at least the wanted columns.
  [[nodiscard]] virtual BatchPointer decode(std::size_t group, const std::vector<std::size_t>& wanted) const = 0;
  [[nodiscard]] virtual bool is_read_in_place() const { return false; }

  void describe(const arrow::Schema& schema) { columns_ = columns_of(schema); }
  void add_group(std::int64_t rows) {
    if (rows < 0 || rows > INT32_MAX) throw InputError("the number of rows in a batch is damaged");
    groups_.push_back(rows);
  }

 private:
  std::vector<Column> columns_;
  std::vector<std::size_t> groups_;
};

arrow::ipc::IpcReadOptions on_this_thread() {
  arrow::ipc::IpcReadOptions options;
  options.use_threads = false;
  options.memory_pool = pool();
  return options;
}

/// As `datasets` writes it. It can only be read in order, but its batches are mere views of the file.
class ArrowStream final : public BatchFile {
 public:
  explicit ArrowStream(std::string_view file) {
    const auto reader = value_of(arrow::ipc::RecordBatchStreamReader::Open(reader_of(file), on_this_thread()));
    describe(*reader->schema());
    while (const BatchPointer batch = value_of(reader->Next())) add_group(batches_.emplace_back(batch)->num_rows());
    if (!file.ends_with(std::string_view("\xff\xff\xff\xff\0\0\0\0", 8)))
      throw InputError("it is truncated: it has no end mark");
  }

 private:
  [[nodiscard]] BatchPointer decode(std::size_t group, const std::vector<std::size_t>& /*wanted*/) const override {
    return batches_[group];
  }
  [[nodiscard]] bool is_read_in_place() const override { return true; }

  std::vector<BatchPointer> batches_;
};

/// Also called Feather. It is often compressed.
class IndexedArrow final : public BatchFile {
 public:
  explicit IndexedArrow(std::string_view file) : file_(file) {
    describe(*open({})->schema());
    const auto reader = open({0});
    for (int group = 0; group < reader->num_record_batches(); ++group)
      add_group(value_of(reader->ReadRecordBatch(group))->num_rows());
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::ipc::RecordBatchFileReader> open(const std::vector<std::size_t>& wanted) const {
    arrow::ipc::IpcReadOptions options = on_this_thread();
    options.included_fields.assign(wanted.begin(), wanted.end());
    return value_of(arrow::ipc::RecordBatchFileReader::Open(reader_of(file_), options));
  }

  [[nodiscard]] BatchPointer decode(std::size_t group, const std::vector<std::size_t>& wanted) const override {
    return value_of(open(wanted)->ReadRecordBatch(static_cast<int>(group)));
  }

  std::string_view file_;
};

/// Its row groups are runs of lines. A column has the widest type that any of them gives it.
class JsonLines final : public BatchFile {
 public:
  explicit JsonLines(std::string_view file) : file_(file) {
    constexpr std::size_t kGroupBytes = std::size_t{4} << 20U;
    if (file.starts_with("\xef\xbb\xbf")) file.remove_prefix(3);
    while (!base::trim(file).empty()) {
      const std::string_view part = parts_.emplace_back(file.substr(0, file.find('\n', kGroupBytes)));
      file.remove_prefix(part.size());
      const auto widened = widen(part);
      if (!widened.ok()) refuse(part, widened.status());
      add_group(widened->second);
      schema_ = widened->first;
    }
    describe(*schema_);
  }

 private:
  /// The schema so far, once it also fits these lines, and their number of rows.
  [[nodiscard]] arrow::Result<std::pair<std::shared_ptr<arrow::Schema>, std::int64_t>> widen(
      std::string_view lines) const {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Table> table, parse(lines, {}));
    arrow::FieldVector fields = table->fields();
    for (std::shared_ptr<arrow::Field>& field : fields) {
      if (field->type()->id() == arrow::Type::TIMESTAMP) field = field->WithType(arrow::utf8());  // A mere guess.
    }
    ARROW_ASSIGN_OR_RAISE(
        auto widest, arrow::UnifySchemas({schema_, arrow::schema(fields)}, arrow::Field::MergeOptions::Permissive()));
    return std::pair(std::move(widest), table->num_rows());
  }

  /// Arrow does not say which line is at fault, so this looks for the shortest start of the part that fails.
  [[noreturn]] void refuse(std::string_view part, arrow::Status why) const {
    std::size_t sound = 0;
    std::size_t failing = part.size();
    for (std::size_t step = std::bit_floor(part.size()); step != 0; step /= 2) {
      const std::size_t end = part.find('\n', sound + step);
      if (end >= failing) continue;
      const arrow::Status status =
          base::trim(part.substr(0, end)).empty() ? arrow::Status::OK() : widen(part.substr(0, end)).status();
      (status.ok() ? sound : failing) = end;
      if (!status.ok()) why = status;
    }
    const std::size_t line =
        1 + std::count(file_.data(), &part[base::trim(part.substr(0, failing)).end() - part.begin() - 1], '\n');
    const std::string cause = why.message().substr(0, why.message().rfind(" in row "));
    if (why.IsOutOfMemory()) require_ok(why);
    throw InputError(fmt::format("line {}: {}", line,
                                 cause.find("CAPACITY") != std::string::npos
                                     ? "it is longer than the 1 MB that Arrow takes: save the table as Parquet"
                                     : base::excerpt(cause, 300)));
  }

  static arrow::Result<std::shared_ptr<arrow::Table>> parse(std::string_view lines, const arrow::FieldVector& fields) {
    const arrow::json::ReadOptions reading{
        .use_threads = false,
        .block_size = static_cast<std::int32_t>(std::min<std::size_t>(lines.size() + 1, INT32_MAX))};
    arrow::json::ParseOptions parsing;
    if (!fields.empty()) {
      parsing.explicit_schema = arrow::schema(fields);
      parsing.unexpected_field_behavior = arrow::json::UnexpectedFieldBehavior::Ignore;
    }
    return value_of(arrow::json::TableReader::Make(pool(), reader_of(lines), reading, parsing))->Read();
  }

  [[nodiscard]] BatchPointer decode(std::size_t group, const std::vector<std::size_t>& wanted) const override {
    arrow::FieldVector fields;
    for (const std::size_t column : wanted) {
      const std::shared_ptr<arrow::Field>& field = schema_->field(static_cast<int>(column));
      if (std::ranges::count(fields, field) == 0) fields.push_back(field);
    }
    return value_of(value_of(parse(parts_[group], fields))->CombineChunksToBatch(pool()));
  }

  std::string_view file_;
  std::vector<std::string_view> parts_;
  std::shared_ptr<arrow::Schema> schema_ = arrow::schema(arrow::FieldVector());
};

}  // namespace

std::unique_ptr<TableFile> open_arrow_file(std::string_view file) {
  if (file.starts_with("ARROW1")) return std::make_unique<IndexedArrow>(file);
  return std::make_unique<ArrowStream>(file);
}

std::unique_ptr<TableFile> open_json_file(std::string_view file) { return std::make_unique<JsonLines>(file); }

}  // namespace ringside::storage
