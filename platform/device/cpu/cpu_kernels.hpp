#pragma once

// The CPU's kernels. Apart from matrix products, they give the same bits on every instruction set, so ranks on
// different processors stay in step.

#include <cstddef>
#include <cstdint>

#include "platform/device/backend.hpp"

namespace ringside::device {

/// Runs a kernel on the calling thread.
void run_on_cpu(const Kernel& kernel);

/// Leaves the sum of two arrays in both, in one pass.
void sum_into_both(std::uint8_t* first, std::uint8_t* second, DataType type, std::size_t count);

/// As `memcpy`, but a large copy bypasses the caches, where it would only push out itself and all else.
void copy_bytes(void* to, const void* from, std::size_t bytes);

/// The instruction set that these use, such as "AVX2".
const char* instruction_set_name();

}  // namespace ringside::device
