#include "pipeline/inventory/listing.hpp"

#include <dirent.h>
#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "pipeline/file_names.hpp"
#include "pipeline/image/codecs.hpp"
#include "platform/base/parallel.hpp"
#include "platform/storage/npz.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

/// A folder's visible entries. Images and the members of an .npz file are known by their names alone.
struct FolderEntries {
  std::map<Kind, PackedNames> known;
  PackedNames others;
  std::vector<std::string> folders;
  std::size_t hidden = 0;
  /// Ringside locks a folder of checkpoints with a hidden file.
  bool has_lock = false;

  void add(std::string_view name, bool is_a_folder) {
    if (is_hidden(name)) {
      if (name == ".lock") has_lock = true;
      if (name != "." && name != "..") ++hidden;
    } else if (is_a_folder) {
      folders.emplace_back(name);
    } else {
      (has_image_ending(name) ? known[Kind::kImages] : others).add(name);
    }
  }
};

/// The folders in it are listed too, all at once, since each takes a request or more.
FolderEntries read_bucket(const std::string& path) {
  constexpr std::size_t kAtOnce = 32;
  FolderEntries entries;
  for (const std::string& name : storage::entries_of(path)) entries.add(name, is_folder(join_path(path, name)));
  base::in_parallel(entries.folders.size(), kAtOnce,
                    [&](std::size_t at) { storage::entries_of(join_path(path, entries.folders[at])); });
  return entries;
}

/// It asks for no file's status unless that is a link, which matters with a million files on a network.
FolderEntries read_folder(const std::string& path) {
  if (storage::is_remote(path)) return read_bucket(path);
  FolderEntries entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(path.c_str()), closedir);
  while (stream) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    const bool may_be_folder = entry->d_type != DT_REG || storage::has_npz_ending(name);
    entries.add(name,
                entry->d_type == DT_DIR || (may_be_folder && !is_hidden(name) && is_folder(join_path(path, name))));
  }
  if (errno == 0) return entries;
  throw InputError(fmt::format("cannot read the folder {}: {}", base::printable(path), std::strerror(errno)));
}

/// Adds a folder and all under it to the listing. `above` has the real paths of the folders that hold it. Returns
/// whether the folder has anything, and all of that is Ringside's own output.
bool walk(Listing& listing, const std::string& folder, std::vector<std::string>& above) {
  const std::string path = join_path(listing.root, folder);
  const std::string real = storage::real_path(path);
  if (base::is_among(real, above))
    throw InputError(fmt::format("{} is a link to a folder that holds it", base::printable(path)));
  const bool is_archive = storage::is_npz_folder(path);
  auto [known, others, folders, hidden, has_lock] = is_archive ? FolderEntries() : read_folder(path);
  if (is_archive) {
    for (const std::string& name : storage::npz_members(path)) known[Kind::kArrays].add(name);
  }
  listing.hidden += hidden;
  std::size_t own = has_lock ? 1 : 0;
  const std::size_t entries = own + known.size() + others.size() + folders.size();
  for (std::size_t index = 0; index < others.size(); ++index) {
    const std::string_view name = others[index];
    // Each image may have a .json file of its own, which is then not worth opening.
    const bool is_sidecar = name.ends_with(".json") && known.contains(Kind::kImages);
    const Kind kind = is_sidecar ? Kind::kNote : kind_in_folder(path, name);
    known[kind].add(name);
    if (kind == Kind::kNote && is_own_output(name)) ++own;
  }
  for (auto& [kind, names] : known) {
    names.sort();
    listing.files[kind].push_back({folder, std::move(names)});
  }
  std::ranges::sort(folders);
  above.push_back(real);
  for (const std::string& name : folders) own += walk(listing, join_path(folder, name), above) ? 1 : 0;
  above.pop_back();
  const bool only_own = own != 0 && own == entries;
  if (!folder.empty() && !only_own && !is_archive) listing.folders[folder] = real;
  return only_own;
}

}  // namespace

Listing list_tree(const std::string& root) {
  Listing listing{.root = root};
  std::vector<std::string> above;
  walk(listing, "", above);
  for (auto& [kind, files] : listing.files) std::ranges::sort(files, {}, &FolderFiles::folder);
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
    for (FolderFiles& some : files) {
      if (!parents.contains(some.folder)) continue;
      const PackedNames names = std::exchange(some.names, {});
      for (std::size_t index = 0; index < names.size(); ++index) {
        if (!entries.contains(join_path(some.folder, names[index]))) some.names.add(names[index]);
      }
    }
    std::erase_if(files, [&](const FolderFiles& some) { return some.names.size() == 0 || is_removed(some.folder); });
  }
  std::erase_if(listing.files, [](const auto& kind) { return kind.second.empty(); });
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  if (storage::is_npz_folder(folder)) {
    names = storage::npz_members(folder);
  } else {
    try {
      names = storage::entries_of(folder);
    } catch (const InputError&) {
      return {};
    }
  }
  std::erase_if(names, is_hidden);
  std::ranges::sort(names);
  return names;
}

bool is_folder(const std::string& path) { return storage::status_of(path).is_folder || storage::is_npz_folder(path); }

}  // namespace ringside::pipeline
