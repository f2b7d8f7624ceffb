#include "pipeline/inventory/listing.hpp"

#include <dirent.h>
#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "pipeline/file_names.hpp"
#include "pipeline/image/codecs.hpp"
#include "platform/storage/npz.hpp"

namespace ringside::pipeline {
namespace {

class Walker {
 public:
  explicit Walker(Listing& listing) : listing_(listing) {}

  /// Returns whether the folder has anything, and all of that is Ringside's own. It asks for no file's status unless
  /// that is a link, which matters with a million files on a network.
  bool walk(const std::string& folder) {
    const std::string path = join_path(listing_.root, folder);
    const std::string real = std::filesystem::canonical(path);
    if (base::is_among(real, above_))
      throw InputError(fmt::format("{} is a link to a folder that holds it", base::printable(path)));
    std::map<Kind, PackedNames> found;
    std::vector<std::string> folders;
    PackedNames others;
    bool has_own = false;
    const bool is_archive = storage::is_npz_folder(path);
    if (is_archive) {
      for (const std::string& name : storage::npz_members(path)) found[Kind::kArrays].add(name);
    } else {
      const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(path.c_str()), closedir);
      if (!stream) refuse(path);
      for (const dirent* entry = nullptr; errno = 0, (entry = readdir(stream.get())) != nullptr;) {
        const std::string_view name = entry->d_name;
        if (is_hidden(name)) {
          has_own = has_own || name == ".lock";
          listing_.hidden += name == "." || name == ".." ? 0 : 1;
        } else if (entry->d_type == DT_DIR ||
                   ((entry->d_type != DT_REG || storage::has_npz_ending(name)) && is_folder(join_path(path, name)))) {
          folders.emplace_back(name);
        } else {
          (has_image_ending(name) ? found[Kind::kImages] : others).add(name);
        }
      }
      if (errno != 0) refuse(path);
    }
    bool has_other = !found.empty();
    for (std::size_t index = 0; index < others.size(); ++index) {
      const std::string_view name = others[index];
      // Each image may have a .json file of its own, which is then not worth opening.
      const bool is_sidecar = name.ends_with(".json") && found.contains(Kind::kImages);
      const Kind kind = is_sidecar ? Kind::kNote : kind_in_folder(path, name);
      found[kind].add(name);
      (kind == Kind::kNote && is_own_output(name) ? has_own : has_other) = true;
    }
    for (auto& [kind, names] : found) {
      names.sort();
      listing_.files[kind].push_back({folder, std::move(names)});
    }
    std::sort(folders.begin(), folders.end());
    above_.push_back(real);
    for (const std::string& name : folders) (walk(join_path(folder, name)) ? has_own : has_other) = true;
    above_.pop_back();
    const bool only_own = has_own && !has_other;
    if (!folder.empty() && !only_own && !is_archive) listing_.folders[folder] = real;
    return only_own;
  }

 private:
  [[noreturn]] static void refuse(const std::string& path) {
    throw InputError(fmt::format("cannot read the folder {}: {}", base::printable(path), std::strerror(errno)));
  }

  Listing& listing_;
  std::vector<std::string> above_;
};

}  // namespace

Listing list_tree(const std::string& root) {
  Listing listing{.root = root};
  Walker(listing).walk("");
  for (auto& [kind, files] : listing.files)
    std::sort(files.begin(), files.end(), [](const Files& a, const Files& b) { return a.folder < b.folder; });
  return listing;
}

void remove_entries(Listing& listing, const std::set<std::string>& entries) {
  const auto is_removed = [&](std::filesystem::path folder) {
    while (!folder.empty() && !entries.contains(folder)) folder = folder.parent_path();
    return !folder.empty();
  };
  std::set<std::string> parents;
  for (const std::filesystem::path entry : entries) parents.insert(entry.parent_path());
  std::erase_if(listing.folders, [&](const auto& folder) { return is_removed(folder.first); });
  for (auto& [kind, files] : listing.files) {
    for (Files& some : files) {
      if (!parents.contains(some.folder)) continue;
      const PackedNames names = std::exchange(some.names, {});
      for (std::size_t index = 0; index < names.size(); ++index) {
        if (!entries.contains(join_path(some.folder, names[index]))) some.names.add(names[index]);
      }
    }
    std::erase_if(files, [&](const Files& some) { return some.names.size() == 0 || is_removed(some.folder); });
  }
  std::erase_if(listing.files, [](const auto& kind) { return kind.second.empty(); });
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names =
      storage::is_npz_folder(folder) ? storage::npz_members(folder) : std::vector<std::string>();
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, unreadable))
    names.push_back(entry.path().filename());
  std::erase_if(names, is_hidden);
  std::sort(names.begin(), names.end());
  return names;
}

bool is_folder(const std::string& path) {
  std::error_code missing;
  return std::filesystem::is_directory(path, missing) || storage::is_npz_folder(path);
}

}  // namespace ringside::pipeline
