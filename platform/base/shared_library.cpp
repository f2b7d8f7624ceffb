#include "platform/base/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <ringside/error.hpp>

namespace ringside::base {

SharedLibrary::SharedLibrary(const std::string& name)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)), error_(loaded() ? "" : dlerror()) {}

void* SharedLibrary::address_of(const char* symbol) const { return loaded() ? dlsym(handle_, symbol) : nullptr; }

void* SharedLibrary::required_address_of(const char* symbol) const {
  if (!loaded()) throw Error(fmt::format("cannot load {}", error_));
  void* address = address_of(symbol);
  if (address == nullptr) throw Error(fmt::format("{} has no function {}", name_, symbol));
  return address;
}

}  // namespace ringside::base
