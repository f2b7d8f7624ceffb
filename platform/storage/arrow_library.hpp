#pragma once

#include "platform/base/plugin.hpp"
#include "platform/storage/remote/s3.hpp"
#include "platform/storage/table_file.hpp"

namespace ringside::storage {

/// All that Ringside takes from Apache Arrow.
class ArrowLibrary {
 public:
  virtual ~ArrowLibrary() = default;

  virtual std::unique_ptr<S3Client> connect(const S3Settings& settings, const std::string& bucket) = 0;
  /// It reads only the footer.
  virtual std::unique_ptr<TableFile> open_parquet(std::uint64_t size, ReadBytes read) = 0;
  /// The bytes of these two must outlive the result and its rows.
  virtual std::unique_ptr<TableFile> open_arrow(std::string_view file) = 0;
  virtual std::unique_ptr<TableFile> open_json_lines(std::string_view file) = 0;
};

inline constexpr base::Plugin<ArrowLibrary&()> kArrowPlugin{
    "arrow", "Apache Arrow",
    "run scripts/arrow in Ringside's sources, which builds that part. For the Python package, install pyarrow, and if "
    "that is of another version than this names, install the package again from its sources"};

/// Loads the plug-in. If it cannot, the `InputError` says that `purpose` needs Arrow.
ArrowLibrary& arrow_library(const std::string& purpose);

/// Has the plug-in take Arrow from the folder of a Python's pyarrow. It must come before the first use.
void take_arrow_from(const std::string& folder);

}  // namespace ringside::storage
