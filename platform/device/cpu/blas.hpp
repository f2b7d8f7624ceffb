#pragma once

#include "platform/device/backend.hpp"
#include "platform/device/cpu/openblas.hpp"

namespace ringside::device {

/// Matrix products by the fastest route for this processor, for one thread at a time.
class Blas {
 public:
  Blas();

  void multiply(const Gemm& gemm);

  // The routes that `multiply` chooses between.
  void multiply_whole(const Gemm& gemm) const;
  [[nodiscard]] static bool fits_in_tiles(const Gemm& gemm);
  void multiply_in_tiles(const Gemm& gemm);
  [[nodiscard]] static bool fits_in_registers(const Gemm& gemm);
  void multiply_in_registers(const Gemm& gemm);

 private:
  static void pack_panels(const Gemm& gemm, std::size_t first, std::size_t end, float* panels);

  OpenBlas& library_ = OpenBlas::of_process();
  bool prefers_tiles_;
  bool prefers_registers_;
  Buffer scratch_;
};

}  // namespace ringside::device
