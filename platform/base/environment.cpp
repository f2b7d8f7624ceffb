#include "platform/base/environment.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <string_view>
#include <vector>

namespace ringside::base {

std::optional<std::string> get_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  // `setenv` may free the array that a reader is walking. Here each change makes a new one, and none is ever freed.
  struct Version {
    std::string entry;
    std::vector<char*> entries{};
  };
  static auto& versions = *new std::list<Version>;
  if (get_variable(name) == value) return;
  const std::string prefix = name + '=';
  Version& next = versions.emplace_back(Version{prefix + value.value_or("")});
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(prefix)) next.entries.push_back(*entry);
  }
  if (value) next.entries.push_back(next.entry.data());
  next.entries.push_back(nullptr);
  std::atomic_ref(environ).store(next.entries.data());
}

}  // namespace ringside::base
