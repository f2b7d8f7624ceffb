#pragma once

// What one CUDA thread does of each kernel whose elements are independent.

#include "platform/device/cuda/packs.hpp"

namespace ringside::kernels {

__device__ inline void run_thread(const Fill& fill) {
  const auto apply = [&](float& value) { value = fill.value; };
  for_each_element(fill.count, apply, fill.values);
}

__device__ inline void run_thread(const ScaleBytes& scale) {
  const auto apply = [&](float& value, std::uint8_t byte) { value = scale.value_of(byte); };
  for_each_element(scale.count, apply, scale.values, scale.bytes);
}

__device__ inline void run_thread(const AddBias& add) {
  for (std::size_t row = blockIdx.y; row < add.rows; row += gridDim.y) {
    for (std::size_t column = grid_thread(); column < add.columns; column += grid_threads()) add(row, column);
  }
}

__device__ inline void run_thread(const ReluBackward& relu) {
  const auto apply = [](float& gradient, float output) { gradient = ReluBackward::gated(gradient, output); };
  for_each_element(relu.count, apply, relu.gradients, relu.outputs);
}

struct CombinePacks {
  template <class Format, Reduction kReduction>
  __device__ void visit(const Combine& combine) const {
    using Stored = typename Format::Stored;
    auto* values = reinterpret_cast<Stored*>(combine.values);
    if constexpr (kReduction == Reduction::kMean) {
      const auto apply = [&](Stored& value) { value = combine.divided<Format>(value); };
      for_each_element(combine.count, apply, values);
    } else {
      const auto apply = [](Stored& value, Stored term) { value = Combine::combined<Format, kReduction>(value, term); };
      for_each_element(combine.count, apply, values, reinterpret_cast<const Stored*>(combine.terms));
    }
  }
};

__device__ inline void run_thread(const Combine& combine) {
  base::with_format(combine.type, Combine::Dispatch<CombinePacks>{combine, {}});
}

template <class Format>
__device__ void convert_packs(const Convert& convert) {
  if (convert.widen) {
    const auto widen = [](float& wide, std::uint16_t narrow) { wide = Format::load(narrow); };
    for_each_element(convert.count, widen, convert.wide, static_cast<const std::uint16_t*>(convert.narrow));
  } else {
    const auto round = [](float wide, std::uint16_t& narrow) { narrow = Format::store(wide); };
    for_each_element(convert.count, round, static_cast<const float*>(convert.wide), convert.narrow);
  }
}

__device__ inline void run_thread(const Convert& convert) {
  if (convert.type == DataType::kBfloat16) return convert_packs<base::Bfloat16>(convert);
  convert_packs<base::Float16>(convert);
}

__device__ inline void run_thread(const PlanStep& plan) {
  if (grid_thread() == 0) plan(0, 0);
}

__device__ inline void run_thread(const PlanParameter& plan) {
  if (grid_thread() == 0) plan(0, 0);
}

__device__ inline void run_thread(const SgdStep& step) {
  const StepScalars plan = *step.scalars;
  if (plan.gradient_scale < 0) return;
  const auto apply = [&](float& weight, float& velocity, float gradient) {
    step.update(plan, weight, velocity, gradient);
  };
  for_each_element(step.count, apply, step.weights, step.velocity, step.gradients);
}

__device__ inline void run_thread(const AdamWStep& step) {
  const StepScalars plan = *step.scalars;
  if (plan.gradient_scale < 0) return;
  const auto apply = [&](float& weight, float& mean, float& variance, float gradient) {
    step.update(plan, weight, mean, variance, gradient);
  };
  for_each_element(step.count, apply, step.weights, step.mean, step.variance, step.gradients);
}

}  // namespace ringside::kernels
