#pragma once

// The parts of the plug-in.

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/result.h>

#include "platform/storage/arrow_library.hpp"

namespace ringside::storage {

std::unique_ptr<S3Client> connect_to_s3(const S3Settings& settings, const std::string& bucket);
std::unique_ptr<TableFile> open_parquet_file(std::uint64_t size, ReadBytes read);
std::unique_ptr<TableFile> open_arrow_file(std::string_view file);
std::unique_ptr<TableFile> open_json_file(std::string_view file);

/// Arrow's default, mimalloc, holds on to half as much again as is in use.
inline arrow::MemoryPool* pool() { return arrow::system_memory_pool(); }

std::vector<Column> columns_of(const arrow::Schema& schema);

/// Finds the wanted columns in the batch by their names.
std::unique_ptr<const Rows> rows_of(const std::shared_ptr<arrow::RecordBatch>& batch,
                                    const std::vector<Column>& columns, const std::vector<std::size_t>& wanted);

/// Takes a failure for damage to the file, unless memory has run out.
void require_ok(const arrow::Status& status);

template <class Value>
Value value_of(arrow::Result<Value> result) {
  require_ok(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace ringside::storage
