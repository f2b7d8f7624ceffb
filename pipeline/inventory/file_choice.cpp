// Which of a folder's files are a set, for every format but images.

#include <fmt/format.h>

#include <set>

#include "pipeline/formats/formats.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

SetName name_of_file(const std::string& path) { return SetName(file_name(path)); }

Split wanted_split(const std::map<Split, Paths>& by_split, const Survey& survey) {
  const auto test = by_split.upper_bound(Split::kTraining);
  if (survey.training != nullptr && test != by_split.end()) return test->first;
  const Split asked = SetName(survey.options.input).split();
  if (asked != Split::kNone && by_split.contains(asked)) return asked;
  if (by_split.contains(Split::kTraining)) return Split::kTraining;
  if (by_split.contains(Split::kNone)) return Split::kNone;
  if (survey.names_split || SetName(folder_name(survey.set.folder)).is_test()) return test->first;
  // Training on it would hide that the training files are missing.
  throw InputError(fmt::format("{} has a test set but no training set; to open that, name {} as --data",
                               base::printable(survey.set.folder), base::printable(test->second.front())));
}

/// Keeps the paths of the wanted split, and accounts for the others.
void keep_split(Paths& paths, Survey& survey) {
  std::map<Split, Paths> by_split;
  for (std::string& path : paths) by_split[name_of_file(path).split()].push_back(std::move(path));
  paths = std::move(by_split.extract(wanted_split(by_split, survey)).mapped());
  for (const auto& [split, others] : by_split) {
    if (split <= Split::kTraining) continue;
    for (const std::string& path : others) {
      const bool has_targets = survey.set.is_paired() && targets_of(path, survey.set.format, survey.options);
      survey.set.named_as_test[path] = has_targets ? 2 : 1;
    }
  }
  const Paths& unnamed = by_split[Split::kNone];
  if (unnamed.size() > std::max(paths.size(), survey.set.format == Kind::kText ? 0 : kFewFiles)) {
    // The word may be a part of a title, and --format must not then leave out all the rest.
    throw InputError(
        fmt::format("{} is named as a split, but {} other files are not: name those to read as --data, with a pattern",
                    base::printable(paths.front()), unnamed.size()));
  }
  if (!unnamed.empty())
    survey.unexplained(unnamed.size(), unnamed.front(),
                       "could be data, but has no split's word in its name, as other files do");
}

/// Refuses what looks like a copy of another file, as "train-0 (1).tar", "train-0.tgz" and "train.bin.bak" do.
void refuse_copies(const Paths& paths, const Survey& survey) {
  // Texts have titles, one of which may well start as another does.
  const bool titled = survey.set.format == Kind::kText && name_of_file(paths.front()).split() == Split::kNone;
  const bool has_txt = std::ranges::any_of(paths, [](auto& path) { return base::lower_case(path).ends_with(".txt"); });
  std::set<std::string> names;
  std::set<std::string> targets;
  std::set<std::string> copies;
  for (const std::string& path : titled ? Paths() : paths) {
    if (!names.insert(name_of_file(path).rest()).second) copies.insert(path);
  }
  for (const std::string& path : paths) {
    std::string name = titled ? "" : name_of_file(path).rest();
    bool is_copy = copies.contains(path) || base::lower_case(file_name(path)).starts_with("copy of ") ||
                   (has_txt && !base::lower_case(path).ends_with(".txt"));
    while (!name.empty() && !is_copy) {
      name.erase(name.rfind(' ') == std::string::npos ? 0 : name.rfind(' '));
      is_copy = names.contains(name);
    }
    if (is_copy || !targets.insert(storage::real_path(path)).second) {
      throw InputError(
          fmt::format("{} looks like a copy of another file, or a note on one: name the set's own files as "
                      "--data, or pass --format {} to read this one too",
                      base::printable(path), name_of(survey.set.format)));
    }
  }
}

/// Names such as "train-00002-of-00004.tar" say how many files there should be.
void require_whole_series(const Paths& paths, const Survey& survey) {
  std::map<std::pair<std::string, std::size_t>, Paths> by_series;
  for (const std::string& path : paths) {
    const std::string name = file_name(path);
    const std::size_t at = name.rfind("-of-");
    if (at == std::string::npos || at == 0 || std::isdigit(static_cast<unsigned char>(name[at - 1])) == 0) continue;
    const std::size_t total = std::strtoull(&name[at + 4], nullptr, 10);
    by_series[{name_of_file(path).series(), total}].push_back(path);
  }
  for (const auto& [series, files] : by_series) {
    // Saving again with another number of files leaves the old ones. On the hub, another name is another split.
    const auto alike =
        std::ranges::find_if(by_series, [&name = series.first](auto& other) { return other.first.first == name; });
    const Paths& rival = is_table(survey.set.format) ? by_series.begin()->second : alike->second;
    if (&rival != &files) {
      throw InputError(
          fmt::format("{} and {} are of different series: name one with a pattern, or pass --format {} to read both",
                      base::printable(rival.front()), base::printable(files.front()), name_of(survey.set.format)));
    }
    if (files.size() >= series.second) continue;
    throw InputError(
        fmt::format("{} is one of {} files, and only {} of them can be found: to read those, pass --format {}",
                    base::printable(files.front()), series.second, files.size(), name_of(survey.set.format)));
  }
}

/// A lone row of integers may be tokens or a sample's one value. Several are tokens.
bool are_token_rows(const Paths& paths, const Survey& survey) {
  const DatasetOptions& options = survey.options;
  if (!options.format.empty() || targets_of(paths.front(), Kind::kArrays, options)) return false;
  return survey.expects_tokens() || (paths.size() > 1 && is_row_of_integers(paths.front()));
}

}  // namespace

void choose_files(Paths paths, Survey& survey) {
  Inventory& set = survey.set;
  const DatasetOptions& options = survey.options;
  if (set.format == Kind::kArrays && survey.named_files && are_token_rows(paths, survey)) set.format = Kind::kTokens;
  if (set.format == Kind::kTokens) {
    // A Megatron index stands for its tokens.
    for (std::string& path : paths) {
      if (path.ends_with(".idx")) path.replace(path.size() - 3, 3, "bin");
    }
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  }
  const std::set<std::string> all(paths.begin(), paths.end());
  const auto is_packed_copy = [&](auto& path) {
    return path.ends_with(".gz") && all.contains(path.substr(0, path.size() - 3));
  };
  survey.leave_out({"second copies of files", std::erase_if(paths, is_packed_copy)});

  if (set.is_paired()) keep_inputs(paths, survey);
  if (!survey.named_files) keep_split(paths, survey);
  if (set.is_paired()) {
    add_targets(paths, survey);
  } else if (options.format.empty() && !survey.named_files) {
    refuse_copies(paths, survey);
    require_whole_series(paths, survey);
  }
  set.files = std::move(paths);
}

}  // namespace ringside::pipeline
