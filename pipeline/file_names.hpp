#pragma once

// Takes paths apart and joins them, and knows the names that are never data, in a folder or in an archive.

#include <filesystem>
#include <string_view>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {

using Paths = std::vector<std::string>;

/// Puts a slash between the two, unless either is empty.
inline std::string join_path(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !path.ends_with('/') && !name.empty()) path += '/';
  return path.append(name);
}

inline std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }
inline std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

/// What follows the last dot, in lower case.
inline std::string ending_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : base::lower_case(name.substr(dot + 1));
}

/// Names that start with a dot, and what systems leave behind.
inline bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "lost+found" ||
         name == "Thumbs.db" || name == "thumbs.db" || name == "_SUCCESS" || name == "_metadata" ||
         name == "_common_metadata" || name.ends_with("_$folder$");
}

/// For a table's column.
inline bool is_label_by_name(std::string_view name) {
  return base::is_among(base::lower_case(base::trim(name)),
                        std::array{"label", "labels", "target", "targets", "class", "y"});
}

/// README, LICENSE, a tokenizer's files and the like, with any ending that those may have.
inline bool is_note_by_name(std::string_view name) {
  constexpr std::array kNames{"readme",      "license",   "licence",      "copying", "notice",     "notes",
                              "citation",    "changelog", "requirements", "md5sums", "sha256sums", "classes",
                              "description", "nshards",   "vocab",        "merges"};
  const std::string stem = base::lower_case(name.substr(0, name.find('.')));
  if (!base::is_among(stem, kNames)) return stem == "tokenizer";
  return base::is_among(ending_of(name), std::array{"", "txt", "md", "rst", "cff"});
}

}  // namespace ringside::pipeline
