#pragma once

// Runs a CUDA kernel's own source on the calling thread. Blocks run one after another. So do a block's warps, each as
// far as its next barrier, so a missing __syncthreads() changes the answer in one thread order or the other.
// RINGSIDE_EMULATOR_ORDER chooses the order at each launch: forward, which is the default, or backward.
//
// Any number of host threads may launch at once. A kernel that breaks a rule of CUDA's ends the process.

#include <cstdint>
#include <functional>

namespace emulator {

constexpr unsigned kWarpSize = 32;

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

/// CUDA's built-in variables, for the thread that is running.
extern constinit thread_local Dim3 threadIdx, blockIdx, blockDim, gridDim;

/// Whether CUDA accepts a launch of this shape.
bool is_valid_launch(Dim3 grid, Dim3 block);
/// Calls `kernel` once for each thread of a valid launch, and returns when all have finished.
void run(Dim3 grid, Dim3 block, const std::function<void()>& kernel);

/// A program that stands in for CUDA graphs defines and exports this. It hears of each launch, and may repeat it later.
[[gnu::weak]] void on_launch(const std::function<void()>& again);

/// Ends the process, with the complaint, unless the rule holds.
void require(bool holds, const char* complaint);

// For a running kernel.

unsigned lane();
/// Waits for the whole block, all of which must come to the barrier at this line.
void barrier(int line);
/// Waits for the whole warp, and returns what lane `source` offered.
std::uint64_t shuffle(unsigned mask, std::uint64_t offered, unsigned source);

}  // namespace emulator
