#pragma once

#include <cuda_runtime.h>

#include <limits>
#include <string>
#include <type_traits>

#include <ringside/error.hpp>

#include "models/torch/fused/kernels/kernels.hpp"

namespace ringside::fused::kernels {

/// CUDA's limit on a grid's second and third dimensions.
constexpr Index kMaxGridRows = 65'535;
constexpr Index kLargestInt = std::numeric_limits<int>::max();

constexpr Index divide_up(Index size, Index part) { return (size + part - 1) / part; }

/// Checks a layer's sizes and launches its kernels. Errors name the layer.
class Launcher {
 public:
  Launcher(const char* layer, Stream stream) : layer_(layer), stream_(static_cast<cudaStream_t>(stream)) {}

  void require_count(const char* things, Index count, Index most = std::numeric_limits<Index>::max()) const {
    if (count < 1) throw InputError(name() + " was given no " + things);
    if (count > most)
      throw InputError(name() + " takes up to " + std::to_string(most) + " " + things + ", not " +
                       std::to_string(count));
  }

  void require_packs(const char* things, Index count, Index most) const {
    require_count(things, count, most);
    if (count % kPack == 0) return;
    throw InputError(name() + " needs a multiple of " + std::to_string(kPack) + " " + things + ", not " +
                     std::to_string(count));
  }

  /// The arguments are converted to the kernel's own types, since CUDA copies their bytes.
  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, std::decay_t<Parameters>... arguments) const {
    void* addresses[] = {&arguments...};
    const cudaError_t error = cudaLaunchKernel(kernel, grid, block, addresses, 0, stream_);
    if (error != cudaSuccess) throw Error(name() + " could not be launched: " + cudaGetErrorString(error));
  }

 private:
  [[nodiscard]] std::string name() const { return std::string("the fused ") + layer_; }

  const char* layer_;
  cudaStream_t stream_;
};

}  // namespace ringside::fused::kernels
