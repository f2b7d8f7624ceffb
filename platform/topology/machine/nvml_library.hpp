#pragma once

#include <fmt/core.h>

#include <array>
#include <string>

#include <ringside/error.hpp>

#include "platform/base/shared_library.hpp"

namespace ringside::topology::nvml {

// NVML ships with the driver and its header with only some toolkits, so its stable ABI is declared here.
using Status = int;
using Handle = void*;
constexpr Status kSuccess = 0;
constexpr Status kInvalidArgument = 2;
constexpr Status kNotSupported = 3;
constexpr Status kNoPermission = 4;
constexpr Status kNotFound = 6;
constexpr Status kInsufficientSize = 7;
constexpr Status kInsufficientPower = 8;
constexpr Status kDriverNotLoaded = 9;
constexpr Status kInterruptIssue = 11;
constexpr Status kFunctionNotFound = 13;
constexpr Status kGpuIsLost = 15;
constexpr Status kUnknownError = 999;

/// A fault of one GPU, and not of the driver.
class GpuFault : public Error {
 public:
  using Error::Error;
};

/// The driver's library, whose functions are called by name.
class Nvml {
 public:
  [[nodiscard]] bool loaded() const { return library_.loaded(); }
  [[nodiscard]] bool has(const char* function) const { return library_.find<void()>(function) != nullptr; }

  template <class... Arguments>
  Status attempt(const char* function, Arguments... arguments) const {
    return library_.get<Status(Arguments...)>(function)(arguments...);
  }

  /// Never throws. False if the call is absent, or fails in any way.
  template <class... Arguments>
  bool succeeds(const char* function, Arguments... arguments) const {
    auto* found = library_.find<Status(Arguments...)>(function);
    return found != nullptr && found(arguments...) == kSuccess;
  }

  [[nodiscard]] std::string explain(const char* function, Status status) const {
    return fmt::format("{}: {}", function, library_.get<const char*(Status)>("nvmlErrorString")(status));
  }

  void check(const char* function, Status status) const {
    if (status == kSuccess) return;
    if (status == kGpuIsLost || status == kInsufficientPower || status == kInterruptIssue)
      throw GpuFault(explain(function, status));
    throw Error(explain(function, status));
  }

  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    check(function, attempt(function, arguments...));
  }

  /// For what only some GPUs and drivers have. False if this one does not.
  template <class... Arguments>
  bool offers(const char* function, Arguments... arguments) const {
    if (!has(function)) return false;
    const Status status = attempt(function, arguments...);
    if (status == kInvalidArgument || status == kNotSupported || status == kNoPermission || status == kNotFound ||
        status == kFunctionNotFound)
      return false;
    check(function, status);
    return true;
  }

  std::string text(const char* function, Handle gpu) const {
    std::array<char, 96> buffer{};
    call(function, gpu, buffer.data(), static_cast<unsigned>(buffer.size()));
    return buffer.data();
  }

 private:
  base::SharedLibrary library_{"libnvidia-ml.so.1"};
};

}  // namespace ringside::topology::nvml
