#pragma once

#include <string>

namespace ringside::base {

/// A library loaded at run time. It is never unloaded, since vendors' libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name);

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }
  /// The loader's reason, if the library is not loaded.
  [[nodiscard]] const std::string& error() const { return error_; }

  /// Null if the library lacks it.
  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }
  /// Throws if the library lacks it.
  template <class Function>
  [[nodiscard]] Function* get(const char* symbol) const {
    return reinterpret_cast<Function*>(required_address_of(symbol));
  }

 private:
  [[nodiscard]] void* address_of(const char* symbol) const;
  [[nodiscard]] void* required_address_of(const char* symbol) const;

  std::string name_;
  void* handle_;
  std::string error_;
};

}  // namespace ringside::base
