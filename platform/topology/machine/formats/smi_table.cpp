// Pasting turns tabs into spaces and shifts columns, so rows are read as words, and their cells told apart by content.

#include "platform/topology/machine/formats/smi_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "platform/base/text.hpp"

namespace ringside::topology {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kMaxDevices = 512;

std::string upper_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

bool is_gpu(const std::string& name) {
  return upper_case(name).starts_with("GPU") && base::parse_integer(name.substr(3));
}
bool is_link(const std::string& word) { return relation_in(upper_case(word)) || nvlinks_in(upper_case(word)) > 0; }
bool is_cell(const std::string& word) { return upper_case(word) == "X" || is_link(word); }

/// "CPU Affinity", then "NUMA Affinity", then "GPU NUMA ID".
std::size_t affinity_columns_in(const Words& header) {
  return std::ranges::count_if(
      header, [](const std::string& word) { return upper_case(word) == "AFFINITY" || upper_case(word) == "ID"; });
}

struct Line {
  [[nodiscard]] Words from_first_gpu() const { return {std::ranges::find_if(words, is_gpu), words.end()}; }

  int number = 0;
  std::string_view text{};
  /// Without terminal colours, or the marks of a quotation or of Markdown.
  Words words{};
};

/// Those that have a word, which the rule below a Markdown table's header does not.
std::vector<Line> lines_in(const base::Source& source) {
  std::vector<Line> lines;
  for (int number = 0; const std::string_view whole : base::split(source.text(), '\n')) {
    ++number;
    // A terminal starts the line afresh at a carriage return.
    for (const std::string_view line : base::words(whole, "\r")) {
      std::string text = base::with_plain_spaces(line);
      for (const std::string_view mark : {"\x1b", "^[", "[4m", "[0m"}) {
        for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;)
          text.replace(at, mark.size(), mark.size(), ' ');
      }
      if (std::ranges::none_of(text, [](unsigned char c) { return std::isalnum(c) != 0; })) continue;
      const std::vector<std::string_view> found = base::words(text, " \t\f\v|`>*");
      lines.push_back({number, line, {found.begin(), found.end()}});
    }
  }
  return lines;
}

class SmiTableReader {
 public:
  explicit SmiTableReader(const base::Source& source) : source_(source), lines_(lines_in(source)) {}

  SmiTable read() {
    const std::size_t header = find_header();
    read_header(lines_[header]);
    for (std::size_t index = header + 1; index < lines_.size(); ++index) {
      if (starts_matrix(index)) source_.refuse(lines_[index].number, "a second matrix starts: give one host's matrix");
      read_line(lines_[index]);
    }
    check_matrix();
    for (Row& row : rows_) {
      if (row.device.empty() && !upper_case(row.name).starts_with("NIC")) row.device = row.name;
    }
    return {rows_, gpus_};
  }

 private:
  using Row = SmiTable::Row;

  /// The header is known by the row below it. That of `topo -p2p` has neither links nor affinities.
  [[nodiscard]] bool starts_matrix(std::size_t index) const {
    if (index + 1 == lines_.size()) return false;
    const Words header = lines_[index].from_first_gpu();
    const Words row = lines_[index + 1].from_first_gpu();
    return !header.empty() && row.size() > 1 && upper_case(header[0]) == upper_case(row[0]) &&
           upper_case(row[1]) == "X" && (affinity_columns_in(header) > 0 || std::ranges::any_of(row, is_link));
  }

  [[nodiscard]] std::size_t find_header() const {
    for (std::size_t index = 0; index < lines_.size(); ++index) {
      if (starts_matrix(index)) return index;
    }
    // Its first row is damaged or missing, or something has come between them.
    for (std::size_t index = 0; index < lines_.size(); ++index) {
      const Words header = lines_[index].from_first_gpu();
      if (affinity_columns_in(header) > 0 || (header.size() > 1 && is_gpu(header[1]))) return index;
    }
    if (lines_.empty()) source_.refuse(1, "this is not a machine description: it is empty");
    const int first = lines_.front().number;
    source_.refuse(first,
                   fmt::format("'{}' is not a machine description: expected hwloc XML, NCCL topology XML, the JSON of "
                               "'ringside topo', or the output of 'nvidia-smi topo -m' with its header row",
                               source_.excerpt_of_line(first)));
  }

  void read_header(const Line& line) {
    const Words names = line.from_first_gpu();
    header_line_ = line.number;
    prefix_words_ = line.words.size() - names.size();
    affinity_columns_ = affinity_columns_in(names);
    for (auto name = names.begin(); name != names.end() && upper_case(*name) != "CPU"; ++name)
      rows_.push_back({.name = *name});
    gpus_ = std::ranges::find_if(rows_, [](const Row& row) { return !is_gpu(row.name); }) - rows_.begin();
    if (rows_.size() > kMaxDevices)
      source_.refuse(header_line_, fmt::format("it has more than {} devices", kMaxDevices));
  }

  Row* row_named(const std::string& name) {
    const auto row = std::ranges::find_if(rows_, [&](const Row& r) { return upper_case(r.name) == upper_case(name); });
    return row != rows_.end() ? &*row : nullptr;
  }

  /// A row, an entry of the legend, or something else, which is passed over.
  void read_line(const Line& line) {
    Words words = line.words;
    for (std::size_t dropped = 0; dropped < prefix_words_ && words.size() > 2 && row_named(words[0]) == nullptr;
         ++dropped)
      words.erase(words.begin());
    if (words.size() < 2) return;
    if (words.size() == 2 && words[0].ends_with(':')) {
      Row* card = row_named(words[0].substr(0, words[0].size() - 1));
      if (card != nullptr && card->device.empty()) card->device = words[1];
      return;
    }
    Row* row = row_named(words[0]);
    std::ranges::transform(words, words.begin(), upper_case);
    const auto cells_end = words.begin() + static_cast<std::ptrdiff_t>(std::min(words.size(), 1 + rows_.size()));
    if (row == nullptr || row->line != 0) {
      const bool is_whole_row = words.size() > rows_.size() && std::all_of(words.begin() + 1, cells_end, is_cell) &&
                                std::any_of(words.begin() + 1, cells_end, is_link) &&
                                (rows_.size() > 1 || is_gpu(words[0]));
      if (!is_whole_row) return;
      source_.refuse(line.number,
                     row == nullptr
                         ? fmt::format("{} has a row but no column: the paste is damaged", base::excerpt(words[0]))
                         : fmt::format("{} has a second row: give one host's matrix", words[0]));
    }
    if (!is_cell(words[1]) && !is_gpu(words[0])) return;
    if (words.size() <= rows_.size()) {
      source_.refuse(line.number, fmt::format("{} has {} of its {} cells: the row is cut or wrapped", words[0],
                                              words.size() - 1, rows_.size()));
    }
    row->line = line.number;
    row->cells.assign(words.begin() + 1, cells_end);
    if (is_gpu(row->name)) read_affinities(*row, {cells_end, words.end()}, line.text);
  }

  void read_affinities(Row& row, Words words, std::string_view text) const {
    // The CPU list is blank for a GPU none of whose CPUs is allowed. Tabs show that, and so does a lone node.
    if (words.size() + 1 == affinity_columns_ && !words.empty() &&
        (base::parse_integer(words[0]) || text.find("\t\t" + words[0]) != std::string_view::npos))
      words.insert(words.begin(), "N/A");
    const bool all_blank = std::ranges::count(words, "N/A") == std::ssize(words);
    if (words.size() > affinity_columns_ || (words.size() < affinity_columns_ && !all_blank)) {
      source_.refuse(row.line, fmt::format("{} has {} affinity cells, and the header has {}", row.name, words.size(),
                                           affinity_columns_));
    }
    const auto list = [&](std::size_t column, const char* what) {
      if (column >= words.size() || words[column] == "N/A") return CpuSet();
      const auto parsed = CpuSet::parse_list(words[column]);
      if (!parsed)
        source_.refuse(row.line, fmt::format("{}'s {} '{:.60}' is damaged: expected a list of numbers below {}",
                                             row.name, what, words[column], CpuSet::kMaxCpus));
      return *parsed;
    };
    row.cpus = list(0, "CPU affinity");
    row.nodes = list(1, "NUMA affinity");
    row.memory_node = list(2, "NUMA ID");
  }

  void check_matrix() const {
    for (std::size_t a = 0; a < rows_.size(); ++a) {
      const Row& row = rows_[a];
      if (row.line == 0 && a < gpus_)
        source_.refuse(header_line_, fmt::format("{} has a column but no row: the paste is cut short", row.name));
      for (std::size_t b = 0; b < row.cells.size(); ++b) {
        const std::string& text = row.cells[b];
        if (a == b ? text != "X" : !relation_in(text) && (nvlinks_in(text) <= 0 || nvlinks_in(text) > 1024)) {
          source_.refuse(row.line,
                         fmt::format("'{:.20}' cannot be the link from {} to {}", text, row.name, rows_[b].name));
        }
        if (b < a && b < gpus_ && text != rows_[b].cells[a]) {
          source_.refuse(row.line, fmt::format("{} and {} disagree on the link between them", rows_[b].name, row.name));
        }
      }
    }
  }

  const base::Source& source_;
  std::vector<Line> lines_;
  int header_line_ = 1;
  /// Before the header's first name, as where pdsh or a log starts every line.
  std::size_t prefix_words_ = 0;
  std::size_t affinity_columns_ = 0;
  std::vector<Row> rows_;
  std::size_t gpus_ = 0;
};

}  // namespace

int nvlinks_in(const std::string& cell) {
  return cell.starts_with("NV") ? base::parse_integer(cell.substr(2)).value_or(0) : 0;
}

std::optional<Relation> relation_in(const std::string& cell) {
  for (int level = 0; level <= static_cast<int>(Relation::kSystem); ++level) {
    if (name_of(static_cast<Relation>(level)) == (cell == "SOC" ? "SYS" : cell)) return static_cast<Relation>(level);
  }
  return std::nullopt;
}

SmiTable read_smi_table(const base::Source& source) { return SmiTableReader(source).read(); }

}  // namespace ringside::topology
