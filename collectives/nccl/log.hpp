#pragma once

#include <cstdio>
#include <mutex>
#include <string>

#include "collectives/nccl/memory_file.hpp"

namespace ringside::collectives {

/// Takes NCCL's debug log, which is the one place where it tells of its rings. NCCL opens its log once in a process,
/// so this passes on what the user asked to see with NCCL_DEBUG, and the warnings in any case. Any thread may use it.
class NcclLog {
 public:
  /// Sets NCCL's variables, so it must come before NCCL's first call.
  NcclLog();

  /// Writes the new lines to the user's NCCL_DEBUG_FILE, or else to standard error.
  void pass_on();
  /// The lines about rings since the last call.
  std::string take_ring_lines();

 private:
  MemoryFile file_;
  bool verbose_ = false;
  std::FILE* destination_ = stderr;

  std::mutex mutex_;
  off_t read_ = 0;
  std::string unfinished_line_;
  std::string ring_lines_;
};

}  // namespace ringside::collectives
