#pragma once

#include <sys/mman.h>

#include <string>

#include "platform/topology/descriptor.hpp"

namespace ringside {

/// A file with no name on any disk, which NCCL can open by its path.
class MemoryFile {
 public:
  MemoryFile() : file_(memfd_create("ringside-nccl", MFD_CLOEXEC)) {
    check_call(file_.valid(), "cannot make a file for NCCL");
  }

  void assign(std::string_view text) const {
    check_call(ftruncate(file_.get(), 0) == 0 && pwrite(file_.get(), text.data(), text.size(), 0) == std::ssize(text),
               "cannot write a file for NCCL");
  }

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  Descriptor file_;
};

}  // namespace ringside
