#include <cuda_runtime.h>

#include "platform/device/cuda/elementwise.hpp"
#include "platform/device/cuda/images.hpp"
#include "platform/device/cuda/reductions.hpp"

namespace ringside::kernels {

template <class Kernel>
__global__ void __launch_bounds__(kThreadsPerBlock) run_kernel(Kernel kernel) {
  run_thread(kernel);
}

template <class Kernel>
const void* entry_point() {
  return reinterpret_cast<const void*>(&run_kernel<Kernel>);
}

#define RINGSIDE_INSTANTIATE(Name) template const void* entry_point<Name>();
RINGSIDE_FOR_EACH_KERNEL(RINGSIDE_INSTANTIATE)

}  // namespace ringside::kernels
