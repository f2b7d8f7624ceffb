#pragma once

// The only code that reads or changes this process's environment variables.

#include <optional>
#include <string>
#include <utility>

namespace ringside::base {

std::optional<std::string> get_variable(const std::string& name);

/// Sets a variable, or removes it if there is no `value`. Unlike `setenv`, it is safe while other threads call
/// `getenv`, as image decoders do. One thread at a time may call it.
void set_variable(const std::string& name, const std::optional<std::string>& value);

/// Gives a variable a value until the end of its scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)), before_(get_variable(name_)) {
    set_variable(name_, value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set_variable(name_, before_); }

 private:
  std::string name_;
  std::optional<std::string> before_;
};

}  // namespace ringside::base
