// Finds the test set that belongs to a training set.

#include <fmt/format.h>

#include <set>

#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

namespace fs = std::filesystem;

bool has_labels(const Inventory& set) {
  return set.format == Kind::kImages ? !set.classes.empty() : !set.is_paired() || set.files.size() == 2;
}

/// The folders beside `folder` that have its name but for the split's word, by split.
std::map<Split, std::string> other_splits(const std::string& folder) {
  const std::string own = folder_name(folder);
  const fs::path normal = (fs::path(folder.empty() ? "." : folder) / "").lexically_normal().parent_path();
  const std::string parent =
      storage::with_whole_scheme(normal.filename() == own ? normal.parent_path() : (normal / "..").lexically_normal());
  std::map<Split, std::string> found;
  for (const std::string& name : names_in(parent)) {
    const SetName other(name);
    if (other.split() != Split::kNone && other.rest() == SetName(own).rest() && is_folder(join_path(parent, name)))
      found.emplace(other.split(), join_path(parent, name));
  }
  return found;
}

/// The files beside the training files that have their names but for the split's word and the shards' numbers.
std::map<Split, std::vector<std::string>> test_files_beside(const Inventory& training) {
  const auto key_of = [&](const SetName& name) { return training.is_paired() ? name.rest() : name.series(); };
  const std::string folder = folder_of(training.files.front());
  const Kind kind = kind_in_folder(folder, file_name(training.files.front()));
  std::set<std::string> keys;
  std::set<std::string> used;
  for (const std::string& path : training.files) {
    const SetName name(file_name(path));
    if (!name.is_test() && (!training.is_paired() || used.empty())) keys.insert(key_of(name));
    used.insert(file_name(path));
  }
  std::map<Split, std::vector<std::string>> found;
  for (const std::string& name : names_in(folder)) {
    const SetName words(name);
    if (!words.is_test() || !keys.contains(key_of(words)) || used.contains(name) || is_folder(join_path(folder, name)))
      continue;
    // One that cannot be read is taken too, so that its reader complains.
    if (const Kind own = kind_in_folder(folder, name); own == kind || own == Kind::kUnknown)
      found[words.split()].push_back(join_path(folder, name));
  }
  return found;
}

void take_classes(Inventory& set, const Inventory& training) {
  if (set.classes.empty() || training.classes.empty()) return;
  for (const std::string& name : set.classes) {
    if (!base::is_among(name, training.classes)) {
      throw InputError(fmt::format("{} is not a class of the training set in {}",
                                   base::printable(join_path(set.image_root, name)),
                                   base::printable(training.image_root)));
    }
  }
  set.classes = training.classes;
}

void require_apart(const Inventory& test, const Inventory& training, bool may_be_the_same) {
  const auto places = [](const Inventory& set) {
    std::set<fs::path> all;
    for (const std::string& path : set.files) all.insert(storage::real_path(path));
    for (const FolderFiles& some : set.images) all.insert(storage::real_path(join_path(set.image_root, some.folder)));
    return all;
  };
  const std::set<fs::path> trained = places(training);
  const std::set<fs::path> tested = places(test);
  if (may_be_the_same && tested == trained) return;
  for (const fs::path& place : tested) {
    if (trained.contains(place))
      throw InputError(fmt::format("{} is a part of the training set too", base::printable(place.native())));
  }
}

}  // namespace

std::optional<Inventory> find_test_set(const Inventory& training, const DatasetOptions& options) {
  if (!options.validation_data.empty()) {
    Inventory test = take_inventory(options.validation_data, options, &training);
    require_apart(test, training, true);
    take_classes(test, training);
    return test;
  }
  if (training.format == Kind::kImages && training.classes.empty()) return std::nullopt;
  // Test sets are often published without their labels. Those are passed over.
  bool passed_over = false;
  const auto accepts = [&](Inventory& test) {
    if (has_labels(test) != has_labels(training)) {
      passed_over = true;
      return false;
    }
    require_apart(test, training, false);
    take_classes(test, training);
    return true;
  };
  if (training.format != Kind::kImages) {
    for (auto& [split, files] : test_files_beside(training)) {
      Survey survey{.options = options, .training = &training, .set = {.format = training.format}};
      choose_files(std::move(files), survey);
      if (accepts(survey.set)) return std::move(survey.set);
    }
  }
  if (SetName(folder_name(training.folder)).is_training()) {
    for (const auto& [split, folder] : other_splits(training.folder)) {
      if (split == Split::kTraining) continue;
      try {
        Inventory test = take_inventory(folder, options, &training);
        if (accepts(test)) return test;
      } catch (const NoData&) {
        continue;
      }
    }
  }
  if (training.named_as_test.empty() || passed_over) return std::nullopt;
  const std::string& example = training.named_as_test.begin()->first;
  if (training.format == Kind::kIdx) take_inventory(example, options, &training);  // It throws for half of a pair.
  throw InputError(fmt::format("{} is named as a test set, but the rest of its name is not the training set's",
                               base::printable(example)));
}

LeftOut unused_test_files(const Inventory& training, const std::vector<std::string>& used) {
  std::set<fs::path> used_places;
  for (const std::string& path : used) {
    for (fs::path place = normal_absolute(path); used_places.insert(place).second;) place = place.parent_path();
  }
  LeftOut unused{"files of a test set that is not used"};
  for (const auto& [path, files] : training.named_as_test) {
    if (used_places.contains(normal_absolute(path))) continue;
    if (unused.count == 0) unused.example = path;
    unused.count += files;
  }
  return unused;
}

void adopt_given_classes(Inventory& set, const DatasetOptions& options) {
  if (set.classes.empty() || options.class_names.empty()) return;
  for (const std::string& name : set.classes) {
    const auto places = std::ranges::count(options.class_names, name);
    if (places == 1) continue;
    if (places > 1) throw InputError(fmt::format("the model has several classes called {}", base::printable(name)));
    throw InputError(fmt::format("{} is not one of the model's classes, which are {}",
                                 base::printable(join_path(set.image_root, name)),
                                 base::excerpt(fmt::to_string(fmt::join(options.class_names, ", ")), 200)));
  }
  set.classes = options.class_names;
}

void adopt_training_classes(Inventory& set, const DatasetOptions& options) {
  if (set.classes.empty() || !SetName(folder_name(set.folder)).is_test()) return;
  const auto beside = other_splits(set.folder);
  if (!beside.contains(Split::kTraining)) return;
  try {
    const Inventory training = take_inventory(beside.at(Split::kTraining), options);
    // Only the training set's classes can tell a lone class from a wrapper.
    if (set.classes.size() == 1) set = take_inventory(set.folder, options, &training);
    take_classes(set, training);
  } catch (const NoData&) {
    return;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} takes its labels from the training set beside it: {}", base::printable(set.folder),
                                 error.what()));
  }
}

}  // namespace ringside::pipeline
