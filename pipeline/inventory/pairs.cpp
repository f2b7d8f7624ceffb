// Pairs arrays and IDX files of inputs with those of their targets. Only their names link them.

#include <fmt/format.h>

#include <set>

#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

std::string listed(const Paths& paths) {
  std::vector<std::string> names(paths.size());
  std::transform(paths.begin(), paths.end(), names.begin(), file_name);
  return base::excerpt(fmt::format("{}", fmt::join(names, ", ")), 200);
}

/// Whether an array is the one that --input or --target names, in any split.
bool is_called(const SetName& name, const std::string& option) {
  return !option.empty() && name.rest() == SetName(file_name(option)).rest();
}

bool is_extra_input(const SetName& name, const DatasetOptions& options) {
  return std::ranges::any_of(options.extra_inputs, [&](const std::string& option) { return is_called(name, option); });
}

/// Where an option names the array that has a role, no other has it.
Role role_of(const SetName& name, const DatasetOptions& options) {
  if (is_called(name, options.input)) return Role::kInput;
  if (is_called(name, options.target)) return Role::kTarget;
  if (is_extra_input(name, options)) return Role::kNone;
  const Role usual = name.role().first;
  return (usual == Role::kInput ? options.input : options.target).empty() ? usual : Role::kNone;
}

/// The files of this role beside `path`, in its split and, unless an option has chosen, with the rest of its name.
Paths partners_of(const std::string& path, Role wanted, Kind format, const DatasetOptions& options) {
  const SetName own(file_name(path));
  const bool chosen = !options.input.empty() || (!options.target.empty() && role_of(own, options) == Role::kInput);
  const std::string folder = folder_of(path);
  Paths found;
  for (const std::string& name : names_in(folder)) {
    const SetName other(name);
    if (other.split() != own.split() || role_of(other, options) != wanted || is_folder(join_path(folder, name)))
      continue;
    if ((chosen || other.role().second == own.role().second) && kind_in_folder(folder, name) == format)
      found.push_back(join_path(folder, name));
  }
  return found;
}

/// Each IDX file must be half of a pair. Of several files for one half, as after unpacking in place, the first counts.
void keep_idx_images(Paths& paths, Survey& survey) {
  std::set<std::string> images;
  std::set<std::string> labels;
  for (const std::string& path : paths) {
    const SetName name(file_name(path));
    if (name.role().first == Role::kNone) {
      throw InputError(
          fmt::format("cannot pair {} with its labels: IDX files are named NAME-images... and NAME-labels...",
                      base::printable(path)));
    }
    const auto inputs = partners_of(path, Role::kInput, Kind::kIdx, {});
    const auto targets = partners_of(path, Role::kTarget, Kind::kIdx, {});
    if (!inputs.empty() && !targets.empty()) {
      images.insert(survey.named_files && name.role().first == Role::kInput ? path : inputs.front());
      labels.insert(targets.front());
      if (!images.contains(path) && !labels.contains(path)) survey.leave_out({"second copies of files", 1, path});
    } else if (name.is_test() && paths.size() > 1) {
      survey.set.named_as_test[path] = 1;
    } else {
      throw InputError(
          fmt::format("{} has no {} file beside it", base::printable(path), inputs.empty() ? "images" : "labels"));
    }
  }
  if (images.empty()) throw InputError(fmt::format("no two of {} are a pair of images and labels", listed(paths)));
  paths.assign(images.begin(), images.end());
}

/// Chooses the inputs where no array has targets.
Paths lone_arrays(const Paths& paths, const Survey& survey) {
  const DatasetOptions& options = survey.options;
  if (!options.target.empty()) {
    throw InputError(fmt::format("--target {} is not beside an array of inputs: the arrays are {}; see --input too",
                                 base::printable(options.target), listed(paths)));
  }
  Paths kept;
  for (const std::string& path : paths) {
    const std::string name = file_name(path);
    if (!survey.named_files && options.input.empty() && (name == "inputs.npy" || name == "targets.npy")) {
      throw InputError(fmt::format("{} has no {}.npy beside it: see --input and --target", base::printable(path),
                                   name == "inputs.npy" ? "targets" : "inputs"));
    }
    if (options.input.empty() || is_called(SetName(name), options.input)) kept.push_back(path);
  }
  if (kept.empty())
    throw InputError(fmt::format("--input {} is none of the arrays {}", base::printable(options.input), listed(paths)));
  return kept;
}

/// The array that an option names, beside the inputs and in their split.
std::string array_beside(const std::string& inputs, const std::string& option) {
  const std::string folder = folder_of(inputs);
  for (const std::string& name : names_in(folder)) {
    const SetName other(name);
    if (other.split() == SetName(file_name(inputs)).split() && is_called(other, option) &&
        kind_in_folder(folder, name) == Kind::kArrays)
      return join_path(folder, name);
  }
  throw InputError(fmt::format("--input {} is no array beside {}, with the same split in its name",
                               base::printable(option), base::printable(inputs)));
}

}  // namespace

std::optional<std::string> targets_of(const std::string& path, Kind format, const DatasetOptions& options) {
  const SetName own(file_name(path));
  const bool could_be_inputs = options.input.empty() && own.role().first != Role::kTarget;
  if (role_of(own, options) == Role::kTarget || (role_of(own, options) == Role::kNone && !could_be_inputs))
    return std::nullopt;
  const Paths found = partners_of(path, Role::kTarget, format, options);
  if (found.size() > 1 && format == Kind::kArrays)
    throw InputError(fmt::format("the targets of {} may be any of {}: say which with --target", base::printable(path),
                                 listed(found)));
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void keep_inputs(Paths& paths, Survey& survey) {
  constexpr std::size_t kMaxFiles = 100;
  if (paths.size() > kMaxFiles) {
    throw InputError(fmt::format(
        "{} is one of {} files, and the limit is {}: a set of arrays is one file of inputs, so name that as --data",
        base::printable(paths.front()), paths.size(), kMaxFiles));
  }
  if (survey.set.format == Kind::kIdx) return keep_idx_images(paths, survey);
  Paths inputs;
  std::set<std::string> targets;
  for (const std::string& path : paths) {
    if (const auto own_targets = targets_of(path, Kind::kArrays, survey.options)) {
      inputs.push_back(path);
      targets.insert(*own_targets);
    }
  }
  if (inputs.empty()) inputs = lone_arrays(paths, survey);
  for (const std::string& path : paths) {
    if (base::is_among(path, inputs) || targets.contains(path)) continue;
    const SetName name(file_name(path));
    if (is_extra_input(name, survey.options)) continue;
    if (name.is_training() && role_of(name, survey.options) == Role::kInput) {
      survey.unexplained(1, path, "is named as inputs to train on, but has no targets beside it");
    } else {
      survey.leave_out({"arrays that are neither the inputs nor the targets", 1, path});
    }
  }
  paths = std::move(inputs);
}

void add_targets(Paths& paths, Survey& survey) {
  if (paths.size() > 1) {
    throw InputError(fmt::format(
        "{} has several sets of inputs ({}): name one as --data, or say which array is which with --input and --target",
        base::printable(folder_of(paths.front())), listed(paths)));
  }
  if (const auto targets = targets_of(paths.front(), survey.set.format, survey.options)) paths.push_back(*targets);
  if (survey.set.format != Kind::kArrays) return;
  for (const std::string& option : survey.options.extra_inputs)
    survey.set.extra_files.push_back(array_beside(paths.front(), option));
}

}  // namespace ringside::pipeline
