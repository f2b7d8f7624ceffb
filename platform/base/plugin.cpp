#include "platform/base/plugin.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <fstream>

#include "platform/base/text.hpp"

namespace ringside::base {

std::filesystem::path installation() {
  // This code may lie in a library or in a program. For a program, dladdr would give only its argv[0].
  const auto address = reinterpret_cast<std::uintptr_t>(&installation);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    const auto range = words(line, "- ");
    if (parse_integer<std::uintptr_t>(range[0], 16) <= address && address < parse_integer<std::uintptr_t>(range[1], 16))
      return std::filesystem::path(line.substr(line.find('/'))).parent_path().parent_path();
  }
  throw Error("cannot find the folder of Ringside's libraries, since /proc is not mounted");
}

std::filesystem::path plugin_file(std::string_view name) {
  return installation() / "lib" / fmt::format("libringside_{}.so", name);
}

void check_plugin_version(const std::filesystem::path& file, const void* entry) {
  const std::string_view version = entry != nullptr ? *static_cast<const char* const*>(entry) : "unknown";
  if (version == RINGSIDE_VERSION) return;
  throw Error(fmt::format("{} is from another version of Ringside ({}, where this is {}): install all parts from one",
                          file.string(), version, RINGSIDE_VERSION));
}

}  // namespace ringside::base
