#include "platform/base/environment.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <string_view>
#include <vector>

namespace ringside::base {
namespace {

/// Takes the place of the first letter of a variable that is switched off.
constexpr char kOffMark = '_';

/// Replaces the environment with one that starts with `entry`, unless that is empty, and that lacks the entries with a
/// prefix. `setenv` may free the array that a reader is walking, so here none is ever freed. Returns the new entry.
char* publish(const std::string& entry, const std::string& dropped_prefix) {
  struct Version {
    std::string entry;
    std::vector<char*> entries{};
  };
  static auto& versions = *new std::list<Version>;
  Version& next = versions.emplace_back(Version{entry});
  if (!entry.empty()) next.entries.push_back(next.entry.data());
  for (char** old = environ; old != nullptr && *old != nullptr; ++old) {
    if (!std::string_view(*old).starts_with(dropped_prefix)) next.entries.push_back(*old);
  }
  next.entries.push_back(nullptr);
  std::atomic_ref(environ).store(next.entries.data());
  return next.entry.data();
}

}  // namespace

std::optional<std::string> get_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (get_variable(name) != value) publish(value ? name + '=' + *value : "", name + '=');
}

SwitchedVariable::SwitchedVariable(const std::string& name, const std::string& value) : initial_(name.front()) {
  const std::string prefix = kOffMark + name.substr(1) + '=';
  entry_ = publish(prefix + value, prefix);
}

SwitchedVariable::On::On(const SwitchedVariable& variable) : entry_(variable.entry_) {
  std::atomic_ref(*entry_).store(variable.initial_);
}

SwitchedVariable::On::~On() { std::atomic_ref(*entry_).store(kOffMark); }

}  // namespace ringside::base
