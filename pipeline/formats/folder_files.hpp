#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/file_names.hpp"

namespace ringside::pipeline {

/// Names in one block of memory: a folder may have a million.
class PackedNames {
 public:
  void add(std::string_view name) {
    starts_.push_back(text_.size());
    text_.append(name).push_back('\0');
  }
  /// Sorts by code point. With a million names, cache misses are most of the cost: merging begins with names that lie
  /// together, and the text is then put in the order in which it will be read.
  void sort() {
    constexpr std::size_t kAhead = 16;
    std::ranges::stable_sort(starts_, [&](auto a, auto b) { return std::strcmp(&text_[a], &text_[b]) < 0; });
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
  template <class Test>
  [[nodiscard]] bool any_of(Test test) const {
    return std::ranges::any_of(starts_, [&](std::size_t start) { return test(&text_[start]); });
  }

 private:
  std::string text_;
  std::vector<std::size_t> starts_;
};

/// Some of the files in one folder.
struct FolderFiles {
  [[nodiscard]] std::string path(std::string_view root, std::size_t index) const {
    return join_path(join_path(root, folder), names[index]);
  }

  /// The folder's path from some root. It is empty for the root itself.
  std::string folder{};
  PackedNames names{};
};

}  // namespace ringside::pipeline
