#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <ringside/dataset.hpp>

namespace ringside::pipeline {

/// Whether a file's first line is a JSON object.
bool is_json_lines(std::string_view file);
/// Whether another line follows that, so that it is no plain JSON file.
bool has_several_json_lines(std::string_view file);

/// Whether JSON Lines is to be read as a table's columns, and not as running text: if the options ask for more than
/// a text, or if the first line has a label, or numbers where there is no text.
bool has_columns(const std::string& path, const DatasetOptions& options);

/// Calls `take` with each line's number, from 1, and its string under `key`, or under "text" if that is empty. Blank
/// lines are passed over, and any other line that has no such string is an error.
void for_each_text(const std::string& path, const std::string& key,
                   const std::function<void(std::size_t, std::string_view)>& take);

}  // namespace ringside::pipeline
