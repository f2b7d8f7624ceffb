// Which folder holds a set, and which of an image folder's own folders are classes.

#include <fmt/core.h>

#include <set>

#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

/// The data under one entry of a folder. The folder's own files are the branch with no name.
struct Branch {
  std::size_t files = 0;
  /// Whether any of them lie in it directly, and how many folders further down have some.
  bool has_own = false;
  std::size_t subfolders = 0;
  /// The names of its own folders that have some.
  std::set<std::string> children{};
  std::string example{};
};

using Branches = std::map<std::string, Branch>;

std::string first_name(const std::string& folder) { return folder.substr(0, folder.find('/')); }

Branches branches_of(const std::string& root, const std::vector<FolderFiles>& files) {
  Branches branches;
  for (const FolderFiles& some : files) {
    Branch& branch = branches[first_name(some.folder)];
    if (branch.files == 0) branch.example = some.path(root, 0);
    branch.files += some.names.size();
    const bool is_own = some.folder.find('/') == std::string::npos;
    branch.has_own = branch.has_own || is_own;
    if (is_own) continue;
    ++branch.subfolders;
    branch.children.insert(first_name(some.folder.substr(some.folder.find('/') + 1)));
  }
  return branches;
}

bool is_known_class(const std::string& name, const Survey& survey) {
  return survey.training != nullptr && base::is_among(name, survey.training->classes);
}

/// Folders that hold images whatever those show.
bool is_container(const std::string& name) {
  return base::is_among(base::lower_case(name),
                        std::array{"images", "imgs", "img", "jpegimages", "unknown", "unlabeled", "unlabelled"});
}

/// Whether the folder's own files, which sort first, include one that is named as training data.
bool has_training_file(const FolderFiles& first) {
  return first.folder.empty() && first.names.any_of([](const char* name) { return SetName(name).is_training(); });
}

/// The branch that is the wanted split, if the folder is divided into splits. A class may be called "train" too.
std::optional<std::string> split_branch(const std::string& root, const Branches& branches, const Survey& survey) {
  const bool all_are_splits = std::ranges::all_of(
      branches, [](auto& branch) { return branch.first.empty() || SetName(branch.first).split() != Split::kNone; });
  std::map<std::string, std::set<bool>> roles_by_rest;
  for (const auto& [name, branch] : branches) {
    if (const SetName words(name); words.split() != Split::kNone) roles_by_rest[words.rest()].insert(words.is_test());
  }
  std::map<Split, std::vector<std::string>> found;
  for (const auto& [name, branch] : branches) {
    const SetName words(name);
    const bool is_wanted = survey.training != nullptr ? words.is_test() : words.is_training();
    if (!is_wanted || is_known_class(name, survey)) continue;
    // As "train2017" has "val2017". A plain "train" beside "test" and other classes has two readings.
    const bool has_twin = !words.rest().empty() && roles_by_rest[words.rest()].size() == 2;
    if (survey.set.format != Kind::kImages || all_are_splits || has_twin || branch.subfolders >= 2 ||
        (!branch.has_own && words.rest().empty()))
      found[words.split()].push_back(name);
  }
  if (found.empty()) return std::nullopt;
  const std::vector<std::string>& best = found.begin()->second;
  if (best.size() == 1) return best.front();
  throw InputError(fmt::format("{} has more than one such set, in {} and {}: name one as --data", base::printable(root),
                               base::printable(best[0]), base::printable(best[1])));
}

/// Accounts for what lies beside the split that was chosen.
void leave_other_branches(const std::string& root, const Branches& branches, const std::string& chosen,
                          Survey& survey) {
  LeftOut others{"pictures that lie outside the set's folder", 0, "", true};
  std::size_t other_folders = 0;
  bool has_many_loose = false;
  for (const auto& [name, branch] : branches) {
    if (name == chosen || (survey.training != nullptr && SetName(name).is_training())) continue;
    if (SetName(name.empty() ? file_name(branch.example) : name).is_test() &&
        (!name.empty() || survey.set.format != Kind::kImages)) {
      survey.set.named_as_test[name.empty() ? branch.example : join_path(root, name)] = branch.files;
      continue;
    }
    others.count += branch.files;
    others.example = branch.example;
    other_folders += name.empty() ? 0 : branch.subfolders + (branch.has_own ? 1 : 0);
    has_many_loose = has_many_loose || (name.empty() && branch.files > kFewFiles);
  }
  if (survey.set.format == Kind::kImages && other_folders < 2 && !has_many_loose) return survey.leave_out(others);
  survey.unexplained(others.count, others.example,
                     fmt::format("could be data, but is not in the folder {}", base::printable(chosen)));
}

/// Whether a folder's only branch is a mere wrapper, as "images" is around "cat" and "dog".
bool is_wrapper(const Branches& branches, const Survey& survey) {
  const auto& [name, branch] = *branches.begin();
  if (branches.size() != 1 || name.empty() || is_known_class(name, survey)) return false;
  const std::size_t least_classes = survey.training != nullptr ? 1 : 2;
  return survey.set.format != Kind::kImages || (!branch.has_own && branch.subfolders >= least_classes);
}

/// Folders in which a project keeps pictures that are not data.
bool is_for_figures(const std::string& name) {
  return base::is_among(base::lower_case(name),
                        std::array{"plots", "figures", "figs", "assets", "docs", "logs", "runs", "output", "outputs",
                                   "results", "samples", "previews", "thumbnails", "screenshots", "wandb"});
}

/// Why a folder that would pass for a class looks like something else, or null.
const char* doubt_about(const std::string& name, const Branch& branch, const Branches& all) {
  const auto is_test_set = [](const SetName& words) { return words.is_test() && words.rest().empty(); };
  const auto any_other = [&](auto test) {
    return std::ranges::any_of(all, [&](auto& other) { return other.first != name && test(other.second); });
  };
  if (is_test_set(SetName(name)) || is_for_figures(name) || (is_container(name) && name != "unknown"))
    return "by its name";
  if (std::ranges::any_of(branch.children, [&](auto& child) { return is_test_set(SetName(child)); }))
    return "since it holds a test set";
  if (!branch.has_own && branch.subfolders >= 2 && any_other([&](const Branch& other) {
        return other.has_own || (other.children.size() >= 2 && other.children == branch.children);
      }))
    return "since it seems to hold classes";
  constexpr std::size_t kFarMore = 20;
  if (branch.files <= kFewFiles &&
      !any_other([&](const Branch& other) { return other.files < kFarMore * branch.files; }))
    return "since all others have far more images";
  return nullptr;
}

void require_classes(const std::string& root, const Branches& branches) {
  for (const auto& [name, branch] : branches) {
    const char* doubt = doubt_about(name, branch, branches);
    if (doubt == nullptr) continue;
    throw InputError(
        fmt::format("{} does not look like a class, {}: move it away, name the folder that holds the "
                    "classes as --data, or pass --format images if it is a class",
                    base::printable(join_path(root, name)), doubt));
  }
}

void require_each_folder_once(const Listing& listing, const std::string& folder,
                              const std::vector<FolderFiles>& files) {
  std::map<std::string, std::string> by_target;
  for (const FolderFiles& some : files) {
    if (some.folder.empty()) continue;
    const std::string path = join_path(folder, some.folder);
    const auto [first, is_new] = by_target.emplace(listing.folders.at(path), path);
    if (is_new) continue;
    throw InputError(fmt::format(
        "{} and {} are one folder, whose images would count twice: pass --format images if they should",
        base::printable(join_path(listing.root, first->second)), base::printable(join_path(listing.root, path))));
  }
}

}  // namespace

std::string choose_folder(const Listing& listing, std::vector<FolderFiles>& files, Survey& survey) {
  std::string folder;
  for (bool in_split = false;;) {
    const std::string root = join_path(listing.root, folder);
    const Branches branches = branches_of(root, files);
    const bool split_by_files = survey.set.format != Kind::kImages && has_training_file(files.front());
    std::optional<std::string> next = in_split || split_by_files ? std::nullopt : split_branch(root, branches, survey);
    if (!next && !is_wrapper(branches, survey)) return folder;
    // A wrapper inside "val" does not change which split that is.
    if (next || (!in_split && SetName(folder_name(survey.set.folder)).split() == Split::kNone))
      survey.set.folder = join_path(root, next.value_or(branches.begin()->first));
    if (next) {
      leave_other_branches(root, branches, *next, survey);
      in_split = true;
    } else {
      next = branches.begin()->first;
    }
    if (survey.training == nullptr && SetName(*next).is_test() && !SetName(folder_name(root)).is_test()) {
      throw InputError(fmt::format("{} has a test set but no training set; to open that, name {} as --data",
                                   base::printable(root), base::printable(join_path(root, *next))));
    }
    std::erase_if(files, [&](const FolderFiles& some) { return first_name(some.folder) != *next; });
    for (FolderFiles& some : files) some.folder.erase(0, next->size() + 1);
    folder = join_path(folder, *next);
  }
}

void choose_classes(const Listing& listing, const std::string& folder, std::vector<FolderFiles> files, Survey& survey) {
  Inventory& set = survey.set;
  set.image_root = join_path(listing.root, folder);
  Branches branches = branches_of(set.image_root, files);
  const auto loose = branches.extract("");
  const std::string only = branches.size() == 1 ? branches.begin()->first : "";
  const bool unsorted_test =
      survey.training != nullptr && !is_known_class(only, survey) && (is_container(only) || SetName(only).is_test());
  if (branches.empty() || unsorted_test) {
    set.images = std::move(files);
    return;
  }
  const bool settled = !survey.options.format.empty();
  if (loose && branches.size() >= 2 && loose.mapped().files <= kFewFiles) {
    survey.leave_out({"images that are in no class's folder", loose.mapped().files, loose.mapped().example, true});
  } else if (loose) {
    survey.unexplained(loose.mapped().files, loose.mapped().example, "is in no class's folder, while other images are");
  }
  std::erase_if(files, [](const FolderFiles& some) { return some.folder.empty(); });
  if (!settled) require_each_folder_once(listing, folder, files);
  if (!settled && survey.training == nullptr && branches.size() >= 2) require_classes(set.image_root, branches);
  for (const auto& [path, target] : listing.folders) {
    if (folder_of(path) == folder && !branches.contains(file_name(path)))
      survey.unexplained(1, join_path(listing.root, path), "has no image, so it cannot be a class");
  }
  for (const auto& [name, branch] : branches) set.classes.push_back(name);
  set.images = std::move(files);
}

}  // namespace ringside::pipeline
