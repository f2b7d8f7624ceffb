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

/// A variable that can be turned on for a library whose own threads read the environment at any time. It is always in
/// the environment, ahead of the user's own, but under another name while it is off.
class SwitchedVariable {
 public:
  SwitchedVariable(const std::string& name, const std::string& value);

  /// While one exists, the variable has this value in place of the user's.
  class On {
   public:
    explicit On(const SwitchedVariable& variable);
    On(const On&) = delete;
    On& operator=(const On&) = delete;
    ~On();

   private:
    char* entry_;
  };

 private:
  char* entry_;
  char initial_;
};

}  // namespace ringside::base
