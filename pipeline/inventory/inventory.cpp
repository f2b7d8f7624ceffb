#include "pipeline/inventory/inventory.hpp"

#include <fmt/core.h>

#include <set>

#include "pipeline/file_names.hpp"
#include "pipeline/inventory/patterns.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

namespace fs = std::filesystem;

/// What --validation-data names is no training data, wherever it lies, unless its name says that it is.
void set_aside_test_set(Listing& listing, const std::string& test_set) {
  const bool exists = storage::status_of(test_set).exists;
  if (!exists && !is_pattern(test_set)) return;
  const fs::path root = storage::real_path(listing.root);
  std::set<std::string> entries;
  for (const std::string& path : exists ? std::vector{test_set} : expand_pattern(test_set)) {
    // The entry itself may be a link.
    const fs::path entry = normal_absolute(path);
    if (SetName(entry.filename().native()).is_training()) continue;
    entries.insert((storage::real_path(entry.parent_path()) / entry.filename()).lexically_relative(root));
  }
  remove_entries(listing, entries);
}

void survey_listing(Listing listing, Survey& survey) {
  survey.set.folder = listing.root;
  if (survey.training == nullptr) set_aside_test_set(listing, survey.options.validation_data);
  std::vector<FolderFiles> files = choose_format(listing, survey);
  const std::string folder = choose_folder(listing, files, survey);
  if (survey.set.format == Kind::kImages) return choose_classes(listing, folder, std::move(files), survey);
  const std::string root = join_path(listing.root, folder);
  if (!files.front().folder.empty()) {
    std::string pattern =
        files.front().names.any_of([](const char* name) { return std::strstr(name, "train") != nullptr; }) ? "*train*"
                                                                                                           : "*";
    for (std::size_t depth = base::split(files.front().folder, '/').size(); depth > 0; --depth) pattern.insert(0, "*/");
    throw InputError(
        fmt::format("{} has data only in folders under it: name one as --data, or all with a pattern such as '{}'",
                    base::printable(root), base::printable(join_path(root, pattern))));
  }
  Paths paths;
  for (const FolderFiles& some : files) {
    const std::string first = some.path(root, 0);
    // Kaggle's MNIST has each file once more, in a folder of the file's own name.
    if (survey.set.format == Kind::kIdx && some.folder == some.names[0] && some.names.size() == 1) {
      survey.leave_out({"second copies of files", 1, first});
      continue;
    }
    if (!some.folder.empty()) {
      survey.unexplained(some.names.size(), first, "lies in another folder than the rest of the data");
      continue;
    }
    for (std::size_t index = 0; index < some.names.size(); ++index) paths.push_back(join_path(root, some.names[index]));
  }
  std::ranges::sort(paths);
  choose_files(std::move(paths), survey);
}

Kind format_of_named(const std::string& path, const Survey& survey) {
  if (is_folder(path))
    throw InputError(fmt::format("{} is not a plain file: name it alone as --data", base::printable(path)));
  const Kind kind = kind_of(path);
  if (const auto given = parse_format(survey.options.format)) return *given;
  const bool headerless = kind == Kind::kUnknown || kind == Kind::kText || kind == Kind::kCifar;
  if (headerless && survey.options.token_bytes != 0) return Kind::kTokens;
  if (kind >= Kind::kTable) throw InputError(why_unreadable(path));
  return kind;
}

/// A pattern easily takes in the test set. Only the names that tell the paths apart count, of folders or of files.
void warn_of_mixed_splits(const Paths& paths, Origin& origin) {
  const auto [least, greatest] = std::ranges::minmax_element(paths);
  const std::string_view common(least->begin(), std::ranges::mismatch(*least, *greatest).in1);
  const auto split_of = [start = common.rfind('/') + 1](const std::string& path) {
    for (const std::string_view name : base::words(std::string_view(path).substr(start), "/")) {
      if (const Split split = SetName(name).split(); split != Split::kNone) return split;
    }
    return Split::kNone;
  };
  const auto test = std::ranges::find_if(paths, [&](auto& path) { return split_of(path) > Split::kTraining; });
  if (test == paths.end() || std::ranges::find(paths, Split::kTraining, split_of) == paths.end()) return;
  origin.warnings.push_back(fmt::format(
      "{} is named as a test set, and is read together with training data: name their folder to keep them apart",
      base::printable(*test)));
}

/// Files that the user has named one by one are all used, in that order.
void survey_named(Paths paths, Survey& survey) {
  Inventory& set = survey.set;
  const std::size_t notes =
      paths.size() == 1 ? 0 : std::erase_if(paths, [](auto& path) { return is_note_by_name(file_name(path)); });
  survey.leave_out({"notes, scripts and logs", notes});
  if (paths.empty()) throw InputError("the pattern names only notes, and no data");
  set.folder = folder_of(paths.front());
  set.format = format_of_named(paths.front(), survey);
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    if (format_of_named(path, survey) != set.format) {
      throw InputError(fmt::format("{} and {} are of different formats: name fewer files as --data",
                                   base::printable(paths.front()), base::printable(path)));
    }
    if (!seen.insert(fs::absolute(path).lexically_normal()).second)
      throw InputError(fmt::format("--data names {} twice, so its samples would count twice", base::printable(path)));
  }
  warn_of_mixed_splits(paths, set.origin);
  if (set.format == Kind::kImages) {
    for (FolderFiles& files = set.images.emplace_back(); const std::string& path : paths) files.names.add(path);
    return;
  }
  survey.named_files = true;
  choose_files(std::move(paths), survey);
}

/// The files whose names start as the path's last part does, up to the end of a word.
void survey_prefix(const std::string& path, const std::string& why_missing, Survey& survey) {
  const std::string prefix = base::lower_case(file_name(path));
  const std::string folder = folder_of(path).empty() ? "." : folder_of(path);
  std::map<Kind, PackedNames> found;
  for (const std::string& name : prefix.empty() ? std::vector<std::string>() : names_in(folder)) {
    if (!base::lower_case(name).starts_with(prefix) || name.find_first_of("-_.", prefix.size()) != prefix.size())
      continue;
    if (!is_folder(join_path(folder, name))) {
      found[kind_in_folder(folder, name)].add(name);
    } else if (base::lower_case(name) == prefix + ".npz") {
      return survey_listing(list_tree(join_path(folder, name)), survey);
    }
  }
  if (found.empty())
    throw InputError(fmt::format("cannot open the data at '{}': {}", base::printable(path), why_missing));
  Listing listing{.root = folder};
  for (auto& [kind, names] : found) listing.files[kind].push_back({"", std::move(names)});
  survey.names_split = SetName(prefix).split() != Split::kNone;
  survey_listing(std::move(listing), survey);
}

}  // namespace

void Survey::unexplained(std::size_t count, const std::string& example, const std::string& why) {
  if (count == 0) return;
  if (!options.format.empty()) return leave_out({"files or folders, as --format says", count, example, true});
  throw InputError(fmt::format(
      "{} {}{}. To leave out whatever is not a part of the set, pass --format {}; or name the "
      "set's own files as --data",
      base::printable(example), why, count > 1 ? fmt::format(" ({} files in all)", count) : "", name_of(set.format)));
}

fs::path normal_absolute(const std::string& path) {
  if (storage::is_remote(path)) return storage::real_path(path);
  return (fs::absolute(path) / "").lexically_normal().parent_path();
}

std::string folder_name(const std::string& folder) { return normal_absolute(folder.empty() ? "." : folder).filename(); }

Inventory take_inventory(const std::string& path, const DatasetOptions& options, const Inventory* training) {
  Survey survey{options, training};
  const storage::PathStatus status = storage::status_of(path);
  if (status.exists && is_folder(path)) {
    survey.set.searched = path;
    survey_listing(list_tree(path), survey);
  } else if (status.exists) {
    survey_named({path}, survey);
  } else if (path.starts_with("pipe:")) {
    throw InputError("cannot open a pipe: as data: only files and s3:// are read, so download or mount it");
  } else if (is_pattern(path)) {
    survey_named(
        base::with_error_context([&] { return fmt::format("cannot open the data at '{}'", base::printable(path)); },
                                 [&] { return expand_pattern(path); }),
        survey);
  } else {
    survey_prefix(path, status.problem, survey);
  }
  return std::move(survey.set);
}

}  // namespace ringside::pipeline
