#pragma once

// Names that are never data, in a folder or in an archive.

#include <array>
#include <string_view>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {

/// What follows the last dot, in lower case.
inline std::string ending_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : base::lower_case(name.substr(dot + 1));
}

/// Names that start with a dot, and what systems leave behind.
inline bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "lost+found" ||
         name == "Thumbs.db" || name == "thumbs.db" || name == "_SUCCESS";
}

/// README, LICENSE, a tokenizer's files and the like, with any ending that those may have.
inline bool is_note_by_name(std::string_view name) {
  using namespace std::string_view_literals;
  constexpr std::array kNames{"readme"sv,       "license"sv, "licence"sv,    "copying"sv,
                              "notice"sv,       "notes"sv,   "citation"sv,   "changelog"sv,
                              "requirements"sv, "md5sums"sv, "sha256sums"sv, "classes"sv,
                              "description"sv,  "nshards"sv, "vocab"sv,      "merges"sv};
  const std::string stem = base::lower_case(name.substr(0, name.find('.')));
  if (!base::is_among(stem, kNames)) return stem == "tokenizer";
  return base::is_among(ending_of(name), std::array{""sv, "txt"sv, "md"sv, "rst"sv, "cff"sv});
}

}  // namespace ringside::pipeline
