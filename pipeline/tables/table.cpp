#include "pipeline/tables/table.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/formats/foreign.hpp"
#include "platform/base/parallel.hpp"
#include "platform/base/random.hpp"
#include "platform/storage/arrow_library.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

using storage::Column;

/// Parquet's library first reads this much of a file's end.
constexpr std::size_t kFooterBytes = 64 << 10U;
/// How far a column is fetched ahead of its reader.
constexpr std::size_t kColumnAhead = 2 << 20U;

/// Rows in parts of one size, the first of which may begin with earlier rows. They keep their file open.
struct JoinedRows final : storage::Rows {
  [[nodiscard]] std::size_t size() const override { return rows; }
  [[nodiscard]] storage::Cell cell(std::size_t column, std::size_t row) const override {
    return parts[(earlier + row) / part_rows]->cell(column, (earlier + row) % part_rows);
  }

  ~JoinedRows() override {
    // Rows that lie in the mapping would otherwise go on counting as this process's memory.
    for (std::size_t column = 0; mapping != nullptr && column < columns; ++column) {
      const std::string_view last = cell(column, rows - 1).bytes;
      mapping->release(cell(column, 0).bytes.data(), last.data() + last.size());
    }
  }

  std::shared_ptr<const storage::TableFile> file;
  std::vector<std::shared_ptr<const storage::Rows>> parts;
  std::size_t part_rows = 0;
  std::size_t earlier = 0;
  std::size_t rows = 0;
  const storage::MappedFile* mapping = nullptr;
  std::size_t columns = 0;
};

bool is_empty(const storage::TableFile& file) {
  return std::ranges::all_of(file.groups(), [](std::size_t rows) { return rows == 0; });
}

const Column* find_column(const std::vector<Column>& columns, const std::string& name) {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

/// How a column differs from its namesake in the first file, or nothing. The types in JSON are only guesses.
std::string difference(const Column* own, const Column& first, bool are_guessed) {
  const std::string name = base::excerpt(first.name);
  if (own == nullptr) return fmt::format("it has no column '{}'", name);
  const bool is_alike = are_guessed ? own->kind == first.kind && own->axes == first.axes : own->type == first.type;
  if (!is_alike) return fmt::format("its column '{}' is {}, and not {}", name, own->type, first.type);
  return own->class_names == first.class_names ? ""
                                               : fmt::format("its column '{}' has other names for its classes", name);
}

}  // namespace

std::string list_columns(const std::vector<Column>& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(fmt::format("{} ({})", base::excerpt(column.name), column.type));
  return base::excerpt(fmt::to_string(fmt::join(names, ", ")), 1000);
}

Table::Table(Paths paths, TableFormat format, const Choose& choose)
    : paths_(std::move(paths)), format_(format), files_(paths_.size()) {
  constexpr std::size_t kAtOnce = 32;
  const bool is_remote = storage::is_remote(paths_.front());
  for (std::size_t file = 0; is_remote && format == TableFormat::kParquet && file < std::min(kAtOnce, paths_.size());
       ++file) {
    const storage::File object(paths_[file]);
    static_cast<void>(object.read_ahead(object.size() - std::min(object.size(), kFooterBytes), kFooterBytes));
  }
  // A file with no rows may have no types either.
  std::shared_ptr<const storage::TableFile> first = open_first_time(0);
  while (is_empty(*first) && model_ + 1 < paths_.size()) first = open_first_time(++model_);
  if (is_empty(*first)) throw InputError(base::printable(paths_.front()) + " holds no rows");
  const std::vector<std::string> names = base::with_error_context([&] { return base::printable(paths_[model_]); },
                                                                  [&] { return choose(first->columns()); });
  for (const std::string& name : names) columns_.push_back(*find_column(first->columns(), name));

  std::vector<std::vector<Group>> by_file(paths_.size());
  base::in_parallel(paths_.size(), is_remote ? kAtOnce : 4, [&](std::size_t file) {
    if (file >= model_)
      by_file[file] = add_file(file, file == model_ ? *first : *open_first_time(file), first->columns());
  });
  for (std::size_t row = 0; std::vector<Group> & some : by_file) {
    for (Group& group : some) {
      group.first = std::exchange(row, row + group.rows);
      for (std::size_t column = 0; column < columns_.size(); ++column) {
        if (!element(group, column).is_integer()) columns_[column].element = element(group, column);
      }
      groups_.push_back(std::move(group));
    }
  }
}

std::shared_ptr<const storage::TableFile> Table::open_first_time(std::size_t file) {
  constexpr std::array kPurposes{"reading Parquet", "reading Arrow's files", "reading the columns of JSON Lines"};
  storage::ArrowLibrary& arrow = storage::arrow_library(kPurposes.at(static_cast<std::size_t>(format_)));
  File& own = files_[file];
  const storage::File stored(paths_[file]);
  own.version = stored.version();
  try {
    if (format_ == TableFormat::kParquet) return open(file);
    const std::string_view bytes = own.mapping.emplace(paths_[file]).bytes();
    own.kept = format_ == TableFormat::kArrow ? arrow.open_arrow(bytes) : arrow.open_json_lines(bytes);
    return own.kept;
  } catch (const InputError& error) {
    std::string start;
    stored.read(0, 64, start);
    const char* advice = start.empty() ? "it is empty" : advice_on(start);
    throw InputError(
        fmt::format("cannot read {}: {}", base::printable(paths_[file]), advice != nullptr ? advice : error.what()));
  }
}

std::shared_ptr<const storage::TableFile> Table::open(std::size_t file) const {
  const File& own = files_[file];
  if (own.kept) return own.kept;
  std::unique_lock lock(mutex_);
  if (auto opened = own.in_use.lock()) return opened;
  lock.unlock();
  const auto read = [path = paths_[file], version = own.version](storage::Extent region, auto offset, auto bytes) {
    try {
      storage::reopen(path, version, region).read_on(offset, bytes, kColumnAhead);
    } catch (const InputError& error) {
      throw Error(error.what());
    }
  };
  std::shared_ptr<const storage::TableFile> opened = storage::arrow_library("").open_parquet(own.version.bytes, read);
  lock.lock();
  own.in_use = opened;
  return opened;
}

std::vector<Table::Group> Table::add_file(std::size_t file, const storage::TableFile& opened,
                                          const std::vector<Column>& first_files) {
  const std::vector<Column>& own = opened.columns();
  const std::vector<std::size_t> sizes = opened.groups();
  if (is_empty(opened)) return {};
  const auto refuse = [&](const std::string& why) {
    if (why.empty()) return;
    throw InputError(fmt::format("{}, from its row 0 on, does not have the schema of {}: {}",
                                 base::printable(paths_[file]), base::printable(paths_[model_]), why));
  };
  // A key that is not used may be missing from JSON Lines.
  const bool is_json = format_ == TableFormat::kJsonLines;
  for (const Column& first : is_json ? columns_ : first_files)
    refuse(difference(find_column(own, first.name), first, is_json));
  for (const Column& column : own) {
    if (!is_json && find_column(first_files, column.name) == nullptr)
      refuse(fmt::format("it has a further column '{}'", base::excerpt(column.name)));
  }
  for (const Column& chosen : columns_) {
    files_[file].places.push_back(find_column(own, chosen.name) - own.data());
    files_[file].elements.push_back(find_column(own, chosen.name)->element);
  }
  std::vector<Group> groups;
  for (std::size_t number = 0, row = 0; number < sizes.size(); row += sizes[number++]) {
    if (sizes[number] == 0) continue;
    groups.push_back({0, row, sizes[number], file, number,
                      base::with_error_context([&] { return "cannot read " + base::printable(paths_[file]); },
                                               [&] { return opened.chunks(number, files_[file].places); })});
  }
  if (const auto& mapping = files_[file].mapping) mapping->release(mapping->bytes().begin(), mapping->bytes().end());
  return groups;
}

const Table::Group& Table::group_of(std::size_t row) const { return base::holder_of(groups_, row); }

std::string Table::name(std::size_t row) const {
  const Group& group = group_of(row);
  return fmt::format("row {} of {}", group.first_in_file + row - group.first, base::printable(paths_[group.file]));
}

std::uint64_t Table::fingerprint() const {
  std::uint64_t hash = 0;
  for (const Column& column : columns_) hash = XXH3_64bits_withSeed(column.name.data(), column.name.size(), hash);
  for (const Group& group : groups_) {
    hash = base::mix(hash, group.rows);
    for (const storage::Chunk& chunk : group.chunks) hash = base::mix(hash, chunk.digest);
  }
  return hash;
}

/// It decodes small parts, since Arrow grows an array by doubling it, and memory of one size is soon used again.
class Table::Cursor {
 public:
  Cursor(const Table& table, const Group& group, const std::vector<std::size_t>& columns, std::size_t rows_at_once)
      : table_(table), group_(group), rows_at_once_(rows_at_once) {
    constexpr std::uint64_t kPartBytes = 512 << 10U;
    std::uint64_t bytes = 0;
    for (const std::size_t column : columns) {
      places_.push_back(table.files_[group.file].places[column]);
      bytes += group.chunks[column].decoded_bytes;
    }
    part_rows_ = std::min(rows_at_once, (group.rows - 1) / (bytes / kPartBytes + 1) + 1);
  }

  std::unique_ptr<const storage::Rows> operator()() {
    auto rows = std::make_unique<JoinedRows>();
    rows->part_rows = part_rows_;
    rows->earlier = given_ % part_rows_;
    rows->rows = std::min(rows_at_once_, group_.rows - given_);
    if (rows->earlier != 0) rows->parts.push_back(last_part_);
    while (decoded_ < given_ + rows->rows) rows->parts.push_back(last_part_ = next_part());
    given_ += rows->rows;
    rows->file = file_;
    rows->columns = places_.size();
    if (const auto& mapping = table_.files_[group_.file].mapping) rows->mapping = &*mapping;
    return rows;
  }

 private:
  std::shared_ptr<const storage::Rows> next_part() try {
    if (!next_) {
      file_ = table_.open(group_.file);
      next_ = file_->read(group_.number, places_, part_rows_);
    }
    std::shared_ptr<const storage::Rows> part = next_();
    if (part->size() != std::min(part_rows_, group_.rows - decoded_))
      throw InputError("it has fewer rows than it says");
    decoded_ += part->size();
    return part;
  } catch (const InputError& error) {
    table_.check(group_);
    throw InputError(fmt::format("{} is damaged in or after its row {}: {}",
                                 base::printable(table_.paths_[group_.file]), group_.first_in_file + decoded_,
                                 error.what()));
  }

  const Table& table_;
  const Group& group_;
  std::vector<std::size_t> places_;
  std::size_t rows_at_once_;
  std::size_t part_rows_;
  std::shared_ptr<const storage::TableFile> file_;
  storage::GroupReader next_;
  std::shared_ptr<const storage::Rows> last_part_;
  /// Counts of rows.
  std::size_t decoded_ = 0;
  std::size_t given_ = 0;
};

storage::GroupReader Table::read(const Group& group, const std::vector<std::size_t>& columns,
                                 std::size_t rows_at_once) const {
  return Cursor(*this, group, columns, rows_at_once);
}

void Table::for_each_row(const Group& group, const std::vector<std::size_t>& columns,
                         const std::function<void(std::size_t, const storage::Rows&, std::size_t)>& take) const {
  constexpr std::uint64_t kBytesAtOnce = 4 << 20U;
  const std::size_t parts = group.chunks[columns.front()].decoded_bytes / kBytesAtOnce + 1;
  const storage::GroupReader next = read(group, columns, (group.rows - 1) / parts + 1);
  for (std::size_t done = 0; done < group.rows;) {
    const auto rows = next();
    for (std::size_t row = 0; row < rows->size(); ++row) take(group.first + done++, *rows, row);
  }
  check(group);
}

void Table::fetch(const Group& group, double from, double to) const {
  if (format_ != TableFormat::kParquet) return;
  for (const storage::Chunk& chunk : group.chunks) {
    const auto at = [&](double share) {
      return static_cast<std::uint64_t>(share * static_cast<double>(chunk.extent.bytes));
    };
    storage::reopen(paths_[group.file], files_[group.file].version, chunk.extent)
        .fetch({chunk.extent.offset + at(from), at(to) - at(from)});
  }
}

void Table::check(const Group& group) const {
  if (const auto& mapping = files_[group.file].mapping) mapping->check();
}

}  // namespace ringside::pipeline
