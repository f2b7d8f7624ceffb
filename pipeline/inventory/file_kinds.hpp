#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ringside::pipeline {

/// What a file is. The kinds before `kTable` are the formats that can be read.
enum class Kind {
  kImages,
  kShards,
  kArrays,
  kIdx,
  kCifar,
  kTokens,
  kText,
  kJsonLines,
  kParquet,
  kArrow,
  /// A table of another kind, a pickle or a zip file: it cannot be read, and often lies beside data to describe it.
  kTable,
  /// A licence, a script, a log and the like.
  kNote,
  kUnknown
};

/// Those that can be read may also be there only to describe other data.
inline bool is_table(Kind kind) { return kind == Kind::kParquet || kind == Kind::kArrow || kind == Kind::kTable; }

/// The format's name, as `--format` takes it.
std::string_view name_of(Kind format);
/// Empty for an empty name. Throws for one that is no format's.
std::optional<Kind> parse_format(std::string_view name);

/// Whether Ringside gives this name to a file of a checkpoint or of a log.
bool is_own_output(std::string_view name);

/// The kind of a file in a folder. An ending that many files may have settles it, so that those need not be opened.
Kind kind_in_folder(const std::string& folder, std::string_view name);
/// The kind of a file that the user has named: by its header, and by its name only where that says nothing.
Kind kind_of(const std::string& path);

/// What to tell a user about a file that is in no format.
std::string why_unreadable(const std::string& path);

}  // namespace ringside::pipeline
