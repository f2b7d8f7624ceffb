#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>
#include <xxhash.h>

#include <set>

#include "platform/base/bytes.hpp"
#include "platform/base/random.hpp"
#include "platform/storage/arrow/readers.hpp"

namespace ringside::storage {
namespace {

/// Ringside's file as Arrow's, for one thread. It keeps the error of a read, which is no damage to the file.
class Source final : public arrow::io::RandomAccessFile {
 public:
  Source(std::uint64_t size, ReadBytes read, std::vector<Extent> regions = {})
      : size_(static_cast<std::int64_t>(size)), read_(std::move(read)), regions_(std::move(regions)) {}

  /// Calls Parquet's library, which reports some faults by throwing.
  template <class Call>
  auto guarded(Call call) {
    try {
      return call();
    } catch (const InputError&) {
      if (error_) std::rethrow_exception(error_);
      throw;
    } catch (const parquet::ParquetException& error) {
      if (error_) std::rethrow_exception(error_);
      throw InputError(base::excerpt(error.what(), 300));
    }
  }

  using RandomAccessFile::ReadAt;
  arrow::Result<std::int64_t> ReadAt(std::int64_t offset, std::int64_t count, void* to) override {
    if (offset < 0 || count < 0 || offset > size_) return arrow::Status::Invalid("it points beyond its end");
    const Extent wanted{static_cast<std::uint64_t>(offset),
                        static_cast<std::uint64_t>(std::min(count, size_ - offset))};
    const auto region = std::ranges::find_if(
        regions_, [&](const Extent& one) { return one.offset <= wanted.offset && wanted.end() <= one.end(); });
    try {
      read_(region != regions_.end() ? *region : wanted, wanted.offset, {static_cast<char*>(to), wanted.bytes});
    } catch (...) {
      error_ = std::current_exception();
      return arrow::Status::IOError("a read has failed");
    }
    return wanted.bytes;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(std::int64_t offset, std::int64_t count) override {
    const std::int64_t most = std::clamp<std::int64_t>(size_ - offset, 0, std::max<std::int64_t>(count, 0));
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(most, pool()));
    ARROW_RETURN_NOT_OK(ReadAt(offset, most, buffer->mutable_data()));
    return buffer;
  }

  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  // Parquet's library reads only at offsets.
  arrow::Status Seek(std::int64_t /*offset*/) override { return no_position(); }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return no_position(); }
  arrow::Result<std::int64_t> Read(std::int64_t /*count*/, void* /*to*/) override { return no_position(); }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t /*count*/) override { return no_position(); }

 private:
  static arrow::Status no_position() { return arrow::Status::NotImplemented("reading in sequence"); }

  std::int64_t size_;
  ReadBytes read_;
  std::vector<Extent> regions_;
  std::exception_ptr error_;
};

std::optional<std::pair<std::int64_t, std::int64_t>> range_of(const parquet::Statistics& statistics,
                                                              const ElementType& element) {
  if (!statistics.HasMinMax() || !element.is_integer()) return std::nullopt;
  const auto decode = [&](const std::string& bytes) -> std::int64_t {
    if (bytes.size() == 1) return bytes[0] & 1;
    if (bytes.size() == 8) return base::field<std::int64_t>(bytes, 0);
    return element.kind == 'u' ? std::int64_t{base::field<std::uint32_t>(bytes, 0)}
                               : base::field<std::int32_t>(bytes, 0);
  };
  return std::pair(decode(statistics.EncodeMin()), decode(statistics.EncodeMax()));
}

/// Each group's reader would parse it again, and for a type that Python has registered would wait for Python's lock.
void forget_arrow_schema(const parquet::FileMetaData& footer) {
  if (const auto notes = std::const_pointer_cast<arrow::KeyValueMetadata>(footer.key_value_metadata()))
    static_cast<void>(notes->Delete("ARROW:schema"));
}

class ParquetFile final : public TableFile {
 public:
  ParquetFile(std::uint64_t size, ReadBytes read) : size_(size), read_(std::move(read)) {
    const auto source = std::make_shared<Source>(size_, read_);
    source->guarded([&] {
      const auto reader = open(source, 1);
      footer_ = reader->parquet_reader()->metadata();
      std::shared_ptr<arrow::Schema> schema;
      require_ok(reader->GetSchema(&schema));
      columns_ = columns_of(*schema);
      forget_arrow_schema(*footer_);
      for (const parquet::arrow::SchemaField& field : reader->manifest().schema_fields)
        leaves_.push_back(leaf_of(field));
      for (int group = 0; group < footer_->num_row_groups(); ++group) {
        const std::int64_t rows = footer_->RowGroup(group)->num_rows();
        if (rows < 0 || rows > INT32_MAX) throw InputError("the number of rows in a group is damaged");
        groups_.push_back(rows);
      }
    });
  }

  [[nodiscard]] const std::vector<Column>& columns() const override { return columns_; }
  [[nodiscard]] std::vector<std::size_t> groups() const override { return groups_; }

  [[nodiscard]] std::vector<Chunk> chunks(std::size_t group, const std::vector<std::size_t>& wanted) const override {
    std::vector<Chunk> found;
    try {
      const auto all = footer_->RowGroup(static_cast<int>(group));
      for (const std::size_t column : wanted)
        found.push_back(chunk_of(*all->ColumnChunk(leaves_[column]), columns_[column]));
    } catch (const parquet::ParquetException& error) {
      throw InputError(base::excerpt(error.what(), 300));
    }
    return found;
  }

  [[nodiscard]] GroupReader read(std::size_t group, const std::vector<std::size_t>& wanted,
                                 std::size_t rows_at_once) const override {
    std::vector<Extent> regions;
    for (const Chunk& chunk : chunks(group, wanted)) regions.push_back(chunk.extent);
    std::set<int> leaves;
    for (const std::size_t column : wanted) leaves.insert(leaves_[column]);
    const auto source = std::make_shared<Source>(size_, read_, std::move(regions));
    return source->guarded([&]() -> GroupReader {
      const std::shared_ptr file = open(source, rows_at_once);
      const std::shared_ptr batches =
          value_of(file->GetRecordBatchReader({static_cast<int>(group)}, {leaves.begin(), leaves.end()}));
      return [this, source, file, batches, wanted] {
        return source->guarded([&] { return rows_of(value_of(batches->Next()), columns_, wanted); });
      };
    });
  }

 private:
  /// Of a struct, only an image's bytes are read.
  static int leaf_of(const parquet::arrow::SchemaField& field) {
    for (const parquet::arrow::SchemaField& child : field.children) {
      if (child.field->name() == "bytes") return leaf_of(child);
    }
    return field.children.empty() ? field.column_index : leaf_of(field.children.front());
  }

  /// It decodes a page at a time, on the caller's thread.
  [[nodiscard]] std::unique_ptr<parquet::arrow::FileReader> open(const std::shared_ptr<Source>& source,
                                                                 std::size_t rows_at_once) const {
    parquet::ReaderProperties storage(pool());
    storage.enable_buffered_stream();
    storage.set_buffer_size(std::int64_t{64} << 10U);
    storage.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties decoding(false);
    decoding.set_pre_buffer(false);
    decoding.set_batch_size(static_cast<std::int64_t>(rows_at_once));
    parquet::arrow::FileReaderBuilder builder;
    require_ok(builder.Open(source, storage, footer_));
    return value_of(builder.memory_pool(pool())->properties(decoding)->Build());
  }

  [[nodiscard]] Chunk chunk_of(const parquet::ColumnChunkMetaData& stored, const Column& column) const {
    const std::int64_t dictionary = stored.has_dictionary_page() ? stored.dictionary_page_offset() : 0;
    const std::int64_t data = stored.data_page_offset();
    const std::uint64_t start = dictionary > 0 && dictionary < data ? dictionary : data;
    Chunk chunk{.extent = {start, static_cast<std::uint64_t>(stored.total_compressed_size())},
                .values = static_cast<std::uint64_t>(stored.num_values())};
    if (start > size_ || chunk.extent.bytes > size_ - start) throw InputError("its footer points beyond its end");
    const std::uint64_t encoded = stored.total_uncompressed_size();
    chunk.decoded_bytes = column.kind == Column::Kind::kNumbers ? chunk.values * column.element.bytes : encoded;
    std::int64_t pages = 0;
    for (const parquet::PageEncodingStats& some : stored.encoding_stats()) pages += some.count;
    chunk.page_bytes = std::max(encoded / std::max<std::int64_t>(pages, 1), data - start);
    chunk.digest = base::mix(base::mix(chunk.extent.bytes, encoded), chunk.values);
    const std::shared_ptr<parquet::Statistics> statistics = stored.statistics();
    if (!statistics) return chunk;
    chunk.has_nulls = !column.is_list() && statistics->HasNullCount() && statistics->null_count() > 0;
    if (column.is_number()) chunk.range = range_of(*statistics, column.element);
    const std::string ends = statistics->EncodeMin() + statistics->EncodeMax();
    chunk.digest = XXH3_64bits_withSeed(ends.data(), ends.size(), chunk.digest);
    return chunk;
  }

  std::uint64_t size_;
  ReadBytes read_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  std::vector<Column> columns_;
  /// For each column, the one of Parquet's own that has its values.
  std::vector<int> leaves_;
  std::vector<std::size_t> groups_;
};

}  // namespace

std::unique_ptr<TableFile> open_parquet_file(std::uint64_t size, ReadBytes read) {
  return std::make_unique<ParquetFile>(size, std::move(read));
}

}  // namespace ringside::storage
