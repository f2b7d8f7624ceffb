#include "pipeline/inventory/listing.hpp"

#include <dirent.h>
#include <fmt/core.h>

#include <filesystem>

#include "pipeline/file_names.hpp"
#include "pipeline/formats/npz.hpp"
#include "pipeline/image/codecs.hpp"

namespace ringside {
namespace {

class Walker {
 public:
  explicit Walker(Listing& listing) : listing_(listing) {}

  /// Returns whether the folder has anything, and all of that is Ringside's own. It asks for no file's status unless
  /// that is a link, which matters with a million files on a network.
  bool walk(const std::string& folder) {
    const std::string path = join_path(listing_.root, folder);
    const std::string real = std::filesystem::canonical(path);
    if (is_among(real, above_))
      throw InputError(fmt::format("{} is a link to a folder that holds it", printable(path)));
    std::map<Kind, PackedNames> found;
    std::vector<std::string> folders;
    bool has_own = false;
    bool has_other = false;
    if (is_npz(path)) {
      for (const std::string& name : npz_members(path)) found[Kind::kArrays].add(name);
    } else {
      const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(path.c_str()), closedir);
      if (!stream) refuse(path);
      for (const dirent* entry = nullptr; errno = 0, (entry = readdir(stream.get())) != nullptr;) {
        const std::string_view name = entry->d_name;
        if (is_hidden(name)) {
          has_own = has_own || name == ".lock";
          listing_.hidden += name == "." || name == ".." ? 0 : 1;
        } else if (entry->d_type == DT_DIR ||
                   ((entry->d_type != DT_REG || has_npz_ending(name)) && is_folder(join_path(path, name)))) {
          folders.emplace_back(name);
        } else {
          const Kind kind = has_image_ending(name) ? Kind::kImages : kind_in_folder(path, name);
          found[kind].add(name);
          (kind == Kind::kNote && is_own_output(name) ? has_own : has_other) = true;
        }
      }
      if (errno != 0) refuse(path);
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
    if (!folder.empty() && !only_own && !is_npz(path)) listing_.folders[folder] = real;
    return only_own;
  }

 private:
  [[noreturn]] static void refuse(const std::string& path) {
    throw InputError(fmt::format("cannot read the folder {}: {}", printable(path), std::strerror(errno)));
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

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names = is_npz(folder) ? npz_members(folder) : std::vector<std::string>();
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, unreadable))
    names.push_back(entry.path().filename());
  std::erase_if(names, is_hidden);
  std::sort(names.begin(), names.end());
  return names;
}

bool is_folder(const std::string& path) {
  std::error_code missing;
  return std::filesystem::is_directory(path, missing) || is_npz(path);
}

}  // namespace ringside
