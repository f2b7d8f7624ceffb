#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pipeline/formats/folder_files.hpp"
#include "pipeline/inventory/file_kinds.hpp"

namespace ringside::pipeline {

/// Every file under a folder. An .npz file of named arrays counts as a folder of .npy files.
struct Listing {
  std::string root{};
  /// Sorted by folder, and then by name. No `FolderFiles` is empty.
  std::map<Kind, std::vector<FolderFiles>> files{};
  /// Every folder under the root, with the path that links lead to. Those of logs and checkpoints are not among them.
  std::map<std::string, std::string> folders{};
  std::size_t hidden = 0;
};

/// Follows links, and throws if they lead in a circle.
Listing list_tree(const std::string& root);

/// Takes files and whole folders out, by their paths from the root.
void remove_entries(Listing& listing, const std::set<std::string>& entries);

/// The visible entries of a folder, sorted. Empty if it cannot be read.
std::vector<std::string> names_in(const std::string& folder);

/// Whether it is a folder or counts as one.
bool is_folder(const std::string& path);

}  // namespace ringside::pipeline
