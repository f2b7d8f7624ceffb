#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <ringside/error.hpp>

#include "platform/base/shared_library.hpp"

namespace ringside::base {

/// The folder that holds Ringside's bin, lib and libexec folders.
std::filesystem::path installation();

/// The path of libringside_NAME.so.
std::filesystem::path plugin_file(std::string_view name);

/// Throws unless a plug-in's entry says that it is of this version of Ringside. `entry` is null if it has none.
void check_plugin_version(const std::filesystem::path& file, const void* entry);

/// A part of Ringside that links a heavy library, and so is loaded only when it is needed. It exports one function.
///
/// A plug-in has its own copy of the internal code that it calls. So it must be of the same version as its host, and it
/// must get any state of the process through that function's arguments.
template <class Function>
struct Plugin {
  /// What the plug-in defines as `extern "C" const auto ringside_plugin`.
  struct Entry {
    const char* version;
    Function* function;
  };

  static constexpr Entry entry(Function* function) { return {RINGSIDE_VERSION, function}; }

  /// Returns the plug-in's function. If it cannot be loaded, the `Failure` says that `purpose` needs the library.
  template <class Failure = Error>
  [[nodiscard]] Function& load(const std::string& purpose) const {
    const std::filesystem::path file = plugin_file(name);
    const SharedLibrary plugin(file);
    if (!plugin.loaded()) {
      throw Failure(purpose + " needs " + library + ", but Ringside was built without it or cannot load it (" +
                    plugin.error() + "): " + remedy);
    }
    const auto* found = plugin.find<const Entry>("ringside_plugin");
    check_plugin_version(file, found);
    return *found->function;
  }

  const char* name;
  const char* library;
  /// How to get it.
  const char* remedy;
};

}  // namespace ringside::base
