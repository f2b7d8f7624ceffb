#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringside::pipeline {

/// As bash does: lists such as {a,b}, ranges such as {08..12} or {8..0..2}, and nesting. Unbalanced braces are an
/// error.
std::vector<std::string> expand_braces(std::string_view pattern);

/// Whether a path that does not exist may stand for several that do.
bool is_pattern(std::string_view path);

/// A WebDataset list of shards: parts between "::", in which ${NAME} is the variable WDS_NAME, and braces and then
/// wildcards expand.
std::vector<std::string> expand_pattern(std::string_view pattern);

}  // namespace ringside::pipeline
