#include "platform/base/text.hpp"
#include "platform/storage/arrow/readers.hpp"

namespace ringside::storage {
namespace {

class Library final : public ArrowLibrary {
 public:
  std::unique_ptr<S3Client> connect(const S3Settings& settings, const std::string& bucket) override {
    return connect_to_s3(settings, bucket);
  }
  std::unique_ptr<TableFile> open_parquet(std::uint64_t size, ReadBytes read) override {
    return open_parquet_file(size, std::move(read));
  }
  std::unique_ptr<TableFile> open_arrow(std::string_view file) override { return open_arrow_file(file); }
  std::unique_ptr<TableFile> open_json_lines(std::string_view file) override { return open_json_file(file); }
};

ArrowLibrary& library() {
  static auto* one = new Library;  // Never freed, since threads may use it after `main`.
  return *one;
}

}  // namespace

void require_ok(const arrow::Status& status) {
  if (status.ok()) return;
  const std::string why = base::excerpt(base::trim(status.message()), 300);
  if (status.IsOutOfMemory()) throw Error("decoding a table has run out of memory: " + why);
  throw InputError(why);
}

extern "C" const auto ringside_plugin = kArrowPlugin.entry(library);

}  // namespace ringside::storage
