#include <cuda_runtime.h>

#include "platform/device/cuda/elementwise.hpp"
#include "platform/device/cuda/images.hpp"
#include "platform/device/cuda/reductions.hpp"

namespace ringside::kernels {

template <class Element>
__global__ void __launch_bounds__(kThreadsPerBlock) run_kernel(Element element) {
  run_thread(element);
}

template <class Element>
const void* entry_point() {
  return reinterpret_cast<const void*>(&run_kernel<Element>);
}

#define RINGSIDE_INSTANTIATE(Name) template const void* entry_point<Name>();
RINGSIDE_FOR_EACH_KERNEL(RINGSIDE_INSTANTIATE)

}  // namespace ringside::kernels
