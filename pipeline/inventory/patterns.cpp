#include "pipeline/inventory/patterns.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>

#include <ringside/error.hpp>

#include "pipeline/file_names.hpp"
#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

using Names = std::vector<std::string>;

void check_count(std::size_t names, std::size_t length) {
  constexpr std::size_t kMaxNames = 1'000'000;
  constexpr std::size_t kMaxBytes = std::size_t{256} << 20U;
  if (names > kMaxNames || names * length > kMaxBytes)
    throw InputError(fmt::format("the pattern stands for too many files: the limit is {} names, or {} MiB of them",
                                 kMaxNames, kMaxBytes >> 20U));
}

/// Empty if `body` is not a range.
Names range_of(std::string_view body) {
  const auto words = base::split(body, '.');
  if ((words.size() != 3 && words.size() != 5) || !words[1].empty() || (words.size() == 5 && !words[3].empty()))
    return {};
  const auto is_letter = [](std::string_view word) {
    return word.size() == 1 && (word[0] | 32) >= 'a' && (word[0] | 32) <= 'z';
  };
  const bool letters = is_letter(words[0]) && is_letter(words[2]);
  const std::optional<int> first = letters ? words[0][0] : base::parse_integer(words[0]);
  const std::optional<int> last = letters ? words[2][0] : base::parse_integer(words[2]);
  const std::optional<int> given_step = words.size() == 5 ? base::parse_integer(words[4]) : 1;
  if (!first || !last || !given_step) return {};
  const std::int64_t step = std::max<std::int64_t>(1, std::abs(std::int64_t{*given_step})) * (*first <= *last ? 1 : -1);
  const std::int64_t count = (std::int64_t{*last} - *first) / step + 1;
  check_count(count, body.size());
  const auto is_padded = [](std::string_view word) {
    return (word.size() > 1 && word[0] == '0') || word.starts_with("-0");
  };
  const std::size_t width = is_padded(words[0]) || is_padded(words[2]) ? std::max(words[0].size(), words[2].size()) : 1;
  Names names;
  for (std::int64_t i = 0, value = *first; i < count; ++i, value += step) {
    names.push_back(letters ? std::string(1, static_cast<char>(value)) : fmt::format("{:0{}}", value, width));
  }
  return names;
}

int depth_change(char character) { return (character == '{' ? 1 : 0) - (character == '}' ? 1 : 0); }

Names expand(std::string_view pattern, int nesting);

/// What the text between a pair of braces stands for.
Names alternatives(std::string_view body, int nesting) {
  Names names = range_of(body);
  if (!names.empty()) return names;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= body.size(); ++at) {
    if (at < body.size()) depth += depth_change(body[at]);
    if (at < body.size() && (depth > 0 || body[at] != ',')) continue;
    const bool alone = start == 0 && at == body.size();  // Then the braces are plain text.
    for (const std::string& name : expand(body.substr(start, at - start), nesting + 1)) {
      names.push_back(alone ? fmt::format("{{{}}}", name) : name);
    }
    check_count(names.size(), body.size());
    start = at + 1;
  }
  return names;
}

Names expand(std::string_view pattern, int nesting) {
  if (nesting > 32) throw InputError("the pattern's braces nest too deeply: the limit is 32");
  Names names{""};
  for (std::size_t start = 0; start < pattern.size();) {
    const std::size_t open = std::min(pattern.find_first_of("{}", start), pattern.size());
    for (std::string& name : names) name += pattern.substr(start, open - start);
    if (open == pattern.size()) break;
    std::size_t close = open;
    for (int depth = 0; close < pattern.size(); ++close) {
      depth += depth_change(pattern[close]);
      if (depth <= 0) break;
    }
    if (close == open || close == pattern.size()) throw InputError("the pattern's braces are not balanced");
    const Names endings = alternatives(pattern.substr(open + 1, close - open - 1), nesting);
    check_count(names.size() * endings.size(), pattern.size());
    Names longer;
    for (const std::string& name : names) {
      for (const std::string& ending : endings) longer.push_back(name + ending);
    }
    names = std::move(longer);
    start = close + 1;
  }
  return names;
}

std::string with_variables(std::string_view pattern) {
  std::string text;
  for (std::size_t at = 0; (at = pattern.find("${")) != std::string_view::npos;) {
    const std::size_t close = pattern.find('}', at);
    if (close == std::string_view::npos) break;
    const std::string name = fmt::format("WDS_{}", pattern.substr(at + 2, close - at - 2));
    const auto value = base::get_variable(name);
    if (!value) throw InputError(fmt::format("the variable {} is not set", base::printable(name)));
    text.append(pattern.substr(0, at)).append(*value);
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

/// As `glob` does for files. It lists only the folders that could hold a match.
Names objects_matching(const std::string& pattern) {
  const std::size_t fixed = pattern.rfind('/', pattern.find_first_of("*?["));
  Names paths{pattern.substr(0, fixed)};
  for (const std::string_view part : base::words(std::string_view(pattern).substr(fixed), "/")) {
    Names longer;
    for (const std::string& folder : paths) {
      for (const std::string& name : storage::status_of(folder).is_file ? Names() : storage::entries_of(folder)) {
        if (fnmatch(std::string(part).c_str(), name.c_str(), FNM_PERIOD) == 0)
          longer.push_back(join_path(folder, name));
      }
    }
    paths = std::move(longer);
  }
  if (paths.empty()) throw InputError("no object matches it");
  std::ranges::sort(paths);
  return paths;
}

void add_matches(const std::string& name, Names& names) {
  if (name.find_first_of("*?[") == std::string::npos || storage::status_of(name).exists) return names.push_back(name);
  if (storage::is_remote(name)) {
    for (std::string& path : objects_matching(name)) names.push_back(std::move(path));
    return;
  }
  glob_t found{};
  if (glob(name.c_str(), GLOB_NOSORT, nullptr, &found) != 0) throw InputError("no file matches it");
  const auto first = names.insert(names.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::sort(first, names.end());  // By code point: glob's own order depends on each host's locale.
}

}  // namespace

Names expand_braces(std::string_view pattern) { return expand(pattern, 0); }

bool is_pattern(std::string_view path) {
  return path.find_first_of("{}*?[") != std::string_view::npos || path.find("::") != std::string_view::npos;
}

Names expand_pattern(std::string_view pattern) {
  Names names;
  for (std::size_t start = 0, end = 0; start <= pattern.size(); start = end + 2) {
    end = std::min(pattern.find("::", start), pattern.size());
    for (const std::string& name : expand_braces(with_variables(pattern.substr(start, end - start))))
      add_matches(name, names);
  }
  return names;
}

}  // namespace ringside::pipeline
