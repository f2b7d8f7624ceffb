#pragma once

#include <string_view>

#include "platform/device/kernels/kernels.hpp"

namespace ringside::device {

/// In ascending order. All give the same bits, so ranks on different processors stay in step.
enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

InstructionSet best_instruction_set();
std::string_view name_of(InstructionSet set);

/// Leaves the sum of two arrays in both, in one pass.
struct SumBoth {
  std::uint8_t* first;
  std::uint8_t* second;
  DataType type;
  std::size_t count;
};

/// Runs that, or one of the kernels of kernels.hpp, on the calling thread. The processor must have `set`.
template <class Element>
void run_elementwise(const Element& element, InstructionSet set = best_instruction_set());

/// Makes the calling thread treat denormal numbers as zero. Decaying optimizer state is full of them, and each costs
/// as much as a hundred ordinary operations.
void flush_denormals();

}  // namespace ringside::device
