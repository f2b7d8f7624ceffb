#pragma once

// The steps of taking an inventory: the format, then the folder, then the classes or the files.

#include <ringside/error.hpp>

#include "pipeline/inventory/inventory.hpp"

namespace ringside::pipeline {

/// Up to this many pictures or arrays may be a plot or a mean that lies beside the data. More are taken for data.
constexpr std::size_t kFewFiles = 8;

/// A folder has no file of any format.
class NoData : public InputError {
 public:
  using InputError::InputError;
};

/// An inventory that is being taken, and what the steps need to know about the request.
struct Survey {
  /// Refuses files that no rule explains, unless --format has been given, which leaves them out.
  void unexplained(std::size_t count, const std::string& example, const std::string& why);
  void leave_out(const LeftOut& files) { set.origin.leave_out(files); }
  [[nodiscard]] bool expects_tokens() const {
    return options.sequence_length != 0 || (training != nullptr && training->format == Kind::kTokens);
  }

  const DatasetOptions& options;
  /// Set when a test set is wanted.
  const Inventory* training;
  /// The user has named these very files, so all are used, whatever their names say.
  bool named_files = false;
  /// The path says which split it means, as "data/val" does.
  bool names_split = false;
  Inventory set{};
};

/// Sets the format, leaves out or refuses the files of other kinds, and returns the format's own.
std::vector<FolderFiles> choose_format(Listing& listing, Survey& survey);

/// Finds the folder under the root that holds the set, and keeps the files under that, with their folders from there.
std::string choose_folder(const Listing& listing, std::vector<FolderFiles>& files, Survey& survey);

/// Makes the images under `folder`, which is from the root, the set's.
void choose_classes(const Listing& listing, const std::string& folder, std::vector<FolderFiles> files, Survey& survey);

/// Makes those of one folder's files that belong to the wanted split the set's.
void choose_files(Paths paths, Survey& survey);

/// For arrays and IDX files: keeps those that are inputs, and accounts for those that are not their targets either.
void keep_inputs(Paths& paths, Survey& survey);
/// Adds the targets, if there are any, to what must by now be one file of inputs, and finds the extra inputs.
void add_targets(Paths& paths, Survey& survey);
std::optional<std::string> targets_of(const std::string& path, Kind format, const DatasetOptions& options);

/// Absolute, with no "." or "..", and no slash at its end. Links are not followed.
std::filesystem::path normal_absolute(const std::string& path);
/// The last name in a folder's path, even if that is "." or ends in a slash.
std::string folder_name(const std::string& folder);

}  // namespace ringside::pipeline
