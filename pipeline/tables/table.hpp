#pragma once

#include <mutex>

#include "pipeline/file_names.hpp"
#include "platform/storage/mapped_file.hpp"
#include "platform/storage/table_file.hpp"

namespace ringside::pipeline {

enum class TableFormat { kParquet, kArrow, kJsonLines };

/// Some columns of the files that make up one table. Of Parquet, opening it reads only the footers.
class Table {
 public:
  struct Group {
    /// The number of its first row, in the table and in its file.
    std::size_t first;
    std::size_t first_in_file;
    std::size_t rows;
    std::size_t file;
    /// Its place among its file's groups, some of which may be empty.
    std::size_t number;
    std::vector<storage::Chunk> chunks;
  };

  /// Is given the first file's columns, and returns the names of those to read, each once.
  using Choose = std::function<std::vector<std::string>(const std::vector<storage::Column>&)>;

  Table(Paths paths, TableFormat format, const Choose& choose);

  [[nodiscard]] const Paths& paths() const { return paths_; }
  [[nodiscard]] std::size_t size() const { return groups_.back().first + groups_.back().rows; }
  /// Only the chosen ones. All other calls number them so.
  [[nodiscard]] const std::vector<storage::Column>& columns() const { return columns_; }
  [[nodiscard]] std::size_t place_of(const std::string& column) const {
    return std::ranges::find(columns_, column, &storage::Column::name) - columns_.begin();
  }
  /// The files of JSON Lines may store a column's numbers in different ways.
  [[nodiscard]] const storage::ElementType& element(const Group& group, std::size_t column) const {
    return files_[group.file].elements[column];
  }
  /// None is empty.
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] const Group& group_of(std::size_t row) const;
  /// "row 7 of FILE", counted from 0 as `datasets` and pandas do.
  [[nodiscard]] std::string name(std::size_t row) const;
  [[nodiscard]] std::uint64_t fingerprint() const;

  /// Each call of the result gives `rows_at_once` rows, or the rest. Its errors name the file.
  [[nodiscard]] storage::GroupReader read(const Group& group, const std::vector<std::size_t>& columns,
                                          std::size_t rows_at_once) const;
  /// Calls `take` with each of a group's rows: its number in the table, and its place among some decoded rows.
  void for_each_row(const Group& group, const std::vector<std::size_t>& columns,
                    const std::function<void(std::size_t, const storage::Rows&, std::size_t)>& take) const;
  /// Starts fetching about what a group's rows take, between two shares of their number.
  void fetch(const Group& group, double from, double to) const;
  /// Throws an `Error` if what has been read from a group's file may be wrong, since the file has changed.
  void check(const Group& group) const;

 private:
  class Cursor;

  struct File {
    storage::FileVersion version{};
    /// For each chosen column.
    std::vector<std::size_t> places{};
    std::vector<storage::ElementType> elements{};
    /// A table may have too many of Parquet's footers to hold, so each lasts only while some of its rows do.
    mutable std::weak_ptr<const storage::TableFile> in_use{};
    /// The other formats stay open.
    std::optional<storage::MappedFile> mapping{};
    std::shared_ptr<const storage::TableFile> kept{};
  };

  [[nodiscard]] std::shared_ptr<const storage::TableFile> open_first_time(std::size_t file);
  [[nodiscard]] std::shared_ptr<const storage::TableFile> open(std::size_t file) const;
  std::vector<Group> add_file(std::size_t file, const storage::TableFile& opened,
                              const std::vector<storage::Column>& first_files);

  Paths paths_;
  TableFormat format_;
  std::vector<File> files_;
  /// The first file that has rows, whose schema the others must have.
  std::size_t model_ = 0;
  std::vector<storage::Column> columns_;
  std::vector<Group> groups_;
  mutable std::mutex mutex_;
};

/// "image (image), label (class label)".
std::string list_columns(const std::vector<storage::Column>& columns);

}  // namespace ringside::pipeline
