#pragma once

// What one CUDA thread does of each kernel whose elements are independent.

#include "platform/device/cuda/packs.hpp"

namespace ringside::kernels {

/// For every kernel that has `for_each`.
template <class Kernel>
__device__ void run_thread(const Kernel& kernel) {
  kernel.for_each([](std::size_t count, auto apply, auto*... arrays) { for_each_element(count, apply, arrays...); });
}

__device__ inline void run_thread(const AddBias& add) {
  for (std::size_t row = blockIdx.y; row < add.rows; row += gridDim.y) {
    for (std::size_t column = grid_thread(); column < add.columns; column += grid_threads()) add(row, column);
  }
}

__device__ inline void run_thread(const PlanStep& plan) {
  if (grid_thread() == 0) plan.decide();
}

__device__ inline void run_thread(const PlanParameter& plan) {
  if (grid_thread() == 0) plan.decide();
}

}  // namespace ringside::kernels
