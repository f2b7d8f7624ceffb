#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace ringside::pipeline {

/// Whether a file's first line is a JSON object.
bool is_json_lines(std::string_view file);
/// Whether another line follows that, so that it is no plain JSON file.
bool has_several_json_lines(std::string_view file);

/// Calls `take` with each line's number, from 1, and its string under `key`, or under "text" if that is empty. Blank
/// lines are passed over, and any other line that has no such string is an error.
void for_each_text(const std::string& path, const std::string& key,
                   const std::function<void(std::size_t, std::string_view)>& take);

}  // namespace ringside::pipeline
