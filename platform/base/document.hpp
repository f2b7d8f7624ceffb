#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/base/source.hpp"

namespace ringside::base {

/// A value in a JSON or YAML file, with its line. Every scalar is text, and null is empty.
struct Node {
  enum class Kind { kScalar, kList, kMap };
  static constexpr std::size_t kDeepest = 100;
  /// The most values that YAML's aliases may add to a file.
  static constexpr std::size_t kMaxAliased = 1'000'000;

  /// A map's value, or an empty scalar.
  const Node& operator[](std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return (*this)[name].line != 0; }
  [[nodiscard]] bool is_list() const { return kind == Kind::kList; }
  [[nodiscard]] bool is_map() const { return kind == Kind::kMap; }
  /// A list's scalars, or a lone one.
  [[nodiscard]] std::vector<std::string> texts() const;

  Kind kind = Kind::kScalar;
  int line = 0;
  /// Its name in the map that holds it.
  std::string key{};
  std::string text{};
  std::vector<Node> items{};
};

/// Every document of a JSON or YAML file. The values of keys that are not `wanted` are left out, to save memory.
/// Text that is no map or list is the last document, so that the caller can name it, rather than a fault that it
/// causes.
std::vector<Node> read_documents(const Source& source, const std::function<bool(std::string_view key)>& wanted);

}  // namespace ringside::base
