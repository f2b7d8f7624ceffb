#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::pipeline {

/// Names in one block of memory: a folder may have a million.
class PackedNames {
 public:
  void add(std::string_view name) {
    starts_.push_back(text_.size());
    text_.append(name).push_back('\0');
  }
  /// By code point. With a million names, cache misses are most of the cost: merging begins with names that lie
  /// together, and the text is then put in the order in which it will be read.
  void sort() {
    constexpr std::size_t kAhead = 16;
    std::stable_sort(starts_.begin(), starts_.end(),
                     [&](auto a, auto b) { return std::strcmp(&text_[a], &text_[b]) < 0; });
    std::string sorted;
    sorted.reserve(text_.size());
    for (std::size_t index = 0; index < size(); ++index) {
      __builtin_prefetch((*this)[std::min(index + kAhead, size() - 1)]);
      const char* name = (*this)[index];
      starts_[index] = sorted.size();
      sorted.append(name).push_back('\0');
    }
    text_ = std::move(sorted);
    starts_.shrink_to_fit();
  }
  [[nodiscard]] std::size_t size() const { return starts_.size(); }
  const char* operator[](std::size_t index) const { return &text_[starts_[index]]; }

 private:
  std::string text_;
  std::vector<std::size_t> starts_;
};

/// Some of the files in one folder.
struct Files {
  /// From some root, and empty for that itself.
  std::string folder{};
  PackedNames names{};
};

/// Either may be empty.
inline std::string join_path(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !path.ends_with('/') && !name.empty()) path += '/';
  return path.append(name);
}

}  // namespace ringside::pipeline
