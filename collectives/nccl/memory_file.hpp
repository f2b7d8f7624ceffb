#pragma once

#include <sys/mman.h>

#include <string>

#include "platform/base/descriptor.hpp"

namespace ringside::collectives {

/// A file with no name on any disk, which NCCL can open by its path.
class MemoryFile {
 public:
  MemoryFile() : file_(memfd_create("ringside-nccl", MFD_CLOEXEC)) {
    base::check_call(file_.valid(), "cannot make a file for NCCL");
  }

  void assign(std::string_view text) const {
    base::check_call(
        ftruncate(file_.get(), 0) == 0 && pwrite(file_.get(), text.data(), text.size(), 0) == std::ssize(text),
        "cannot write a file for NCCL");
  }

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  base::Descriptor file_;
};

}  // namespace ringside::collectives
