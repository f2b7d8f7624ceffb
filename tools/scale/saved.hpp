#pragma once

// What `train` and `scale` have saved as JSON.

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <string>

#include "platform/base/source.hpp"
#include "tools/scale/page.hpp"

namespace ringside::scale {

/// A report of one run, or a scaling result. Throws an `InputError` if it is neither, is damaged, or is of another
/// version.
nlohmann::json read_saved(const base::Source& source);
/// The same, where only a scaling result will do.
nlohmann::json read_scaling(const base::Source& source);

/// What `train` or `scale` printed for it, and its page.
std::string saved_text(const nlohmann::json& saved);
std::string saved_html(const nlohmann::json& saved, const PageOptions& options = {});

/// For `PageOptions::file_date`. Empty unless it is a regular file.
std::string date_of_file(const std::filesystem::path& path);

}  // namespace ringside::scale
