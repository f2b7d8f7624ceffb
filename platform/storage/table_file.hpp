#pragma once

// One file of a table, as Arrow's plug-in reads it: Parquet, Arrow's own format, or JSON Lines.

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/storage/array.hpp"
#include "platform/storage/extent.hpp"

namespace ringside::storage {

struct Column {
  /// Numbers lie in up to `kMaxAxes` nested lists, or in none.
  enum class Kind { kNumbers, kText, kImage, kOther };
  static constexpr std::size_t kMaxAxes = 4;

  [[nodiscard]] bool is_number() const { return kind == Kind::kNumbers && axes.empty(); }
  [[nodiscard]] bool is_list() const { return kind == Kind::kNumbers && !axes.empty(); }

  std::string name{};
  Kind kind = Kind::kOther;
  /// For people, such as "list of int32". Types that differ only in how they are stored have the same.
  std::string type{};
  ElementType element{};
  /// The length of each level of lists, or 0 where the type does not fix it.
  std::vector<std::size_t> axes{};
  /// From Hugging Face's metadata.
  std::vector<std::string> class_names{};
};

/// What is known of one column of a row group. Parquet's footer has it all.
struct Chunk {
  /// Where it lies, in Parquet.
  Extent extent{};
  /// How many numbers it has, where an empty list may count as one.
  std::uint64_t values = 0;
  std::uint64_t decoded_bytes = 0;
  /// What must be held at once to decode any of it.
  std::uint64_t page_bytes = 0;
  /// A column of lists may have some all the same.
  bool has_nulls = false;
  /// The least and the greatest of a column of single integers.
  std::optional<std::pair<std::int64_t, std::int64_t>> range{};
  /// A cheap hash of the content.
  std::uint64_t digest = 0;
};

/// One column of one row. Text is a list of bytes.
struct Cell {
  std::string_view bytes{};
  std::array<std::size_t, Column::kMaxAxes> shape{};
  /// Set if there is no value to use. It is written to follow "the column 'NAME'".
  const char* problem = nullptr;
};

/// Decoded rows. Their columns are numbered in the order in which they were asked for. Any thread may read them.
class Rows {
 public:
  virtual ~Rows() = default;
  [[nodiscard]] virtual std::size_t size() const = 0;
  [[nodiscard]] virtual Cell cell(std::size_t column, std::size_t row) const = 0;
};

/// Gives a row group's next rows at each call. Damage is an `InputError`, which does not name the file.
using GroupReader = std::function<std::unique_ptr<const Rows>()>;

/// Fills `bytes` from an offset in a file. They lie within `region`, which is a column's extent or else those bytes.
using ReadBytes = std::function<void(Extent region, std::uint64_t offset, std::span<char> bytes)>;

/// Any thread may use it.
class TableFile {
 public:
  virtual ~TableFile() = default;

  [[nodiscard]] virtual const std::vector<Column>& columns() const = 0;
  /// The number of rows in each group.
  [[nodiscard]] virtual std::vector<std::size_t> groups() const = 0;
  /// Columns are given by their places in `columns`.
  [[nodiscard]] virtual std::vector<Chunk> chunks(std::size_t group, const std::vector<std::size_t>& wanted) const = 0;
  /// The result needs this file to live on.
  [[nodiscard]] virtual GroupReader read(std::size_t group, const std::vector<std::size_t>& wanted,
                                         std::size_t rows_at_once) const = 0;
};

}  // namespace ringside::storage
