#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda_runtime_api.h>

#include "models/torch/fused/fused.hpp"

namespace ringside::fused {

std::optional<std::string> obstacle(at::Device device) {
  if (!device.is_cuda()) return "fused layers need a CUDA GPU";
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    const c10::DeviceIndex index = device.has_index() ? device.index() : c10::cuda::current_device();
    C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, index));
    return value;
  };
  // Older GPUs have no products in bf16.
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  if (major >= 8) return std::nullopt;
  return "fused layers need compute capability 8.0 or later, and this GPU has " + std::to_string(major) + "." +
         std::to_string(attribute(cudaDevAttrComputeCapabilityMinor));
}

}  // namespace ringside::fused
