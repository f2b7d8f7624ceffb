// Which of a folder's files are a set, for every format but images.

#include <fmt/format.h>

#include <set>

#include "pipeline/bytes.hpp"
#include "pipeline/formats/formats.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"

namespace ringside {
namespace {

using Strings = std::vector<std::string>;

SetName name_of_file(const std::string& path) { return SetName(file_name(path)); }

std::string listed(const Strings& paths) {
  Strings names;
  for (std::size_t index = 0; index < std::min(paths.size(), kFewFiles); ++index)
    names.push_back(printable(file_name(paths[index])));
  return fmt::format("{}{}", fmt::join(names, ", "), paths.size() > names.size() ? ", ..." : "");
}

/// Whether an array is the one that --input or --target names, in any split.
bool is_called(const SetName& name, const std::string& option) {
  return !option.empty() && name.rest() == SetName(option).rest();
}

Role role_of(const SetName& name, const DatasetOptions& options) {
  if (is_called(name, options.input)) return Role::kInput;
  if (is_called(name, options.target)) return Role::kTarget;
  const Role usual = name.role().first;
  return (usual == Role::kInput ? options.input : options.target).empty() ? usual : Role::kNone;
}

/// Keeps the paths of the wanted split, and accounts for the others.
void keep_split(Strings& paths, Survey& survey) {
  std::map<Split, Strings> by_split;
  for (std::string& path : paths) by_split[name_of_file(path).split()].push_back(std::move(path));
  const auto test = by_split.upper_bound(Split::kTraining);
  auto chosen = by_split.contains(Split::kTraining) ? by_split.find(Split::kTraining) : by_split.begin();
  if (survey.training != nullptr && test != by_split.end()) chosen = test;
  if (const auto asked = by_split.find(SetName(survey.options.input).split());
      asked != by_split.end() && asked->first != Split::kNone && survey.training == nullptr) {
    chosen = asked;
  } else if (chosen == test && survey.training == nullptr && !survey.names_split &&
             !SetName(folder_name(survey.set.folder)).is_test()) {
    // Training on it would hide that the training files are missing.
    throw InputError(fmt::format("{} has a test set but no training set; to open that, name {} as --data",
                                 printable(survey.set.folder), printable(chosen->second.front())));
  }
  const Kind format = survey.set.format;
  for (const auto& [split, others] : by_split) {
    if (split == chosen->first || (split == Split::kTraining && chosen->first > split)) continue;
    if (split != Split::kNone) {
      survey.note_test_files(others.size(), others.front());
    } else if (format == Kind::kText && others.size() <= kFewFiles) {
      survey.leave_out({"texts whose names have no split's word", others.size(), others.front(), true});
    } else {
      survey.unexplained(others.size(), others.front(),
                         "could be data, but has no split's word in its name, as other files do");
    }
  }
  paths = std::move(chosen->second);
}

/// Refuses what looks like a copy of another file, as "train-0 (1).tar" and "train.bin.bak" do.
void drop_copies(Strings& paths, Survey& survey) {
  const bool titled = survey.set.format == Kind::kText && !name_of_file(paths.front()).is_training();
  const bool has_txt =
      std::any_of(paths.begin(), paths.end(), [](auto& path) { return lower_case(path).ends_with(".txt"); });
  std::set<std::string> names;
  std::set<std::string> targets;
  for (const std::string& path : titled ? Strings() : paths) names.insert(name_of_file(path).rest());
  std::erase_if(paths, [&](const std::string& path) {
    std::string name = titled ? "" : name_of_file(path).rest();
    bool is_copy = has_txt && !lower_case(path).ends_with(".txt");
    while (!name.empty() && !is_copy) {
      name.erase(name.rfind(' ') == std::string::npos ? 0 : name.rfind(' '));
      is_copy = names.contains(name);
    }
    std::error_code dangling;
    const std::string target = std::filesystem::canonical(path, dangling);
    is_copy = is_copy || (!dangling && !targets.insert(target).second);
    if (is_copy)
      survey.unexplained(1, path, "looks like a copy of another file, or a note on one, rather than more data");
    return is_copy;
  });
}

/// Of inputs, keeps those that have targets, if any have. Throws if the names do not say which is which.
void keep_inputs(Strings& paths, Survey& survey) {
  const DatasetOptions& options = survey.options;
  const Kind format = survey.set.format;
  std::map<std::string, std::string> inputs;  // By name, since one IDX file may be there under two endings.
  std::set<std::string> targets;
  for (const std::string& path : paths) {
    const SetName name = name_of_file(path);
    const Role role = role_of(name, options);
    if (format == Kind::kIdx && role == Role::kNone)
      throw InputError(fmt::format(
          "cannot pair {} with its labels: IDX files are named NAME-images... and NAME-labels...", printable(path)));
    const auto partner = partner_of(path, format, options);
    if (format == Kind::kIdx && !partner && (!name.is_test() || paths.size() == 1))
      throw InputError(
          fmt::format("{} has no {} file beside it", printable(path), role == Role::kTarget ? "images" : "labels"));
    if (!partner || (role == Role::kTarget && format == Kind::kArrays)) continue;
    const std::string input = role == Role::kTarget ? *partner : path;
    const SetName input_name = name_of_file(input);
    inputs.emplace(fmt::format("{}/{} {}", folder_of(input), static_cast<int>(input_name.split()), input_name.rest()),
                   input);
    targets.insert(role == Role::kTarget ? path : *partner);
  }
  Strings kept;
  for (const auto& [name, path] : inputs) kept.push_back(path);
  if (kept.empty()) {
    if (!options.target.empty())
      throw InputError(fmt::format("--target {} is not beside an array of inputs: the arrays are {}; see --input too",
                                   printable(options.target), listed(paths)));
    std::copy_if(paths.begin(), paths.end(), std::back_inserter(kept),
                 [&](auto& path) { return options.input.empty() || is_called(name_of_file(path), options.input); });
    if (kept.empty())
      throw InputError(fmt::format("--input {} is none of the arrays {}", printable(options.input), listed(paths)));
    for (const std::string& path : survey.named_files || !options.input.empty() ? Strings() : kept) {
      const bool is_inputs = file_name(path) == "inputs.npy";
      if (is_inputs || file_name(path) == "targets.npy")
        throw InputError(fmt::format("{} has no {}.npy beside it: see --input and --target", printable(path),
                                     is_inputs ? "targets" : "inputs"));
    }
  }
  for (const std::string& path : paths) {
    if (is_among(path, kept) || targets.contains(path)) continue;
    if (format == Kind::kIdx && name_of_file(path).is_test())
      survey.note_test_files(1, path);
    else
      survey.leave_out(
          {format == Kind::kIdx ? "second copies of files" : "arrays that are neither the inputs nor the targets", 1,
           path});
  }
  paths = std::move(kept);
}

}  // namespace

std::optional<std::string> partner_of(const std::string& path, Kind format, const DatasetOptions& options) {
  const SetName own = name_of_file(path);
  const Role role = role_of(own, options);
  if (role == Role::kNone && (!options.input.empty() || own.role().first == Role::kTarget)) return std::nullopt;
  const std::string folder = folder_of(path);
  Strings found;
  for (const std::string& name : names_in(folder)) {
    const SetName other(name);
    if (other.split() != own.split() ||
        role_of(other, options) != (role == Role::kTarget ? Role::kInput : Role::kTarget))
      continue;
    const bool by_option = !options.input.empty() || (!options.target.empty() && role != Role::kNone);
    if (!by_option && other.role().second != own.role().second) continue;
    if (kind_in_folder(folder.empty() ? "." : folder, name) == format) found.push_back(join_path(folder, name));
  }
  if (found.size() > 1 && format == Kind::kArrays && role != Role::kTarget)
    throw InputError(
        fmt::format("the targets of {} may be any of {}: say which with --target", printable(path), listed(found)));
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void choose_files(Strings paths, Survey& survey) {
  Inventory& set = survey.set;
  const DatasetOptions& options = survey.options;
  if (set.format == Kind::kArrays && survey.named_files && options.format.empty() &&
      !partner_of(paths.front(), set.format, options) &&
      (options.sequence_length != 0 || (survey.training != nullptr && survey.training->format == Kind::kTokens) ||
       (paths.size() > 1 && is_row_of_integers(paths.front()))))
    set.format = Kind::kTokens;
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

  const bool paired = set.format == Kind::kArrays || set.format == Kind::kIdx;
  if (paired) keep_inputs(paths, survey);
  if (!survey.named_files) keep_split(paths, survey);
  if (!survey.named_files && !paired && options.format.empty()) drop_copies(paths, survey);
  if (paired && paths.size() > 1) {
    throw InputError(fmt::format(
        "{} has several sets of inputs ({}): name one as --data, or say which array is which with --input and --target",
        printable(folder_of(paths.front())), listed(paths)));
  }
  if (const auto targets = paired ? partner_of(paths.front(), set.format, options) : std::nullopt;
      targets && role_of(name_of_file(paths.front()), options) != Role::kTarget)
    paths.push_back(*targets);
  set.files = std::move(paths);
}

}  // namespace ringside
