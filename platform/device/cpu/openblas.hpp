#pragma once

#include <cblas.h>

#include <atomic>
#include <string>

#include "platform/device/backend.hpp"

namespace ringside::device {

/// The process's OpenBLAS. It starts a thread for each allowed CPU as it loads, so it is loaded after the rank is
/// bound, rather than linked. It retries a failed allocation for ever, so each of its own is tried here first.
class OpenBlas {
 public:
  /// Loads it on the first call. Throws if there is no room for its buffers or its threads.
  static OpenBlas& of_process();
  static bool is_loaded();

  /// Any thread may call it.
  void multiply(const Gemm& gemm);

  /// Which processor's kernels it chose.
  [[nodiscard]] const std::string& core_name() const { return core_name_; }

 private:
  OpenBlas();

  decltype(cblas_sgemm)* sgemm_;
  std::string core_name_;
  /// It keeps a buffer for each call that has been under way at once.
  std::atomic<int> calls_ = 0;
  std::atomic<int> max_calls_ = 1;
};

}  // namespace ringside::device
