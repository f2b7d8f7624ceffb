// Checks the emulator itself, with kernels that keep each rule and kernels that break it.

#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

namespace {

constexpr int kThreads = 96;

template <class... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Parameters... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  return cudaLaunchKernel(kernel, grid, block, pointers);
}

__global__ void count_visits(int* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  ++visits[block * blockDim.x * blockDim.y * blockDim.z + thread];
}

__global__ void sign_last(unsigned* last) { *last = blockIdx.x * blockDim.x + threadIdx.x; }

/// Each block sums its own values. Every thread gets the sum.
__global__ void block_sums(float* values, bool with_barrier) {
  __shared__ float warps[kThreads / 32];
  float& mine = values[blockIdx.x * kThreads + threadIdx.x];
  float sum = mine;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  if (with_barrier) __syncthreads();
  mine = warps[0] + warps[1] + warps[2];
}

bool sums_are_right(int first, bool with_barrier) {
  std::vector<float> values(2 * kThreads);
  std::iota(values.begin(), values.end(), first);
  std::vector<float> expected(kThreads, std::accumulate(values.begin(), values.begin() + kThreads, 0.0F));
  expected.resize(values.size(), std::accumulate(values.begin() + kThreads, values.end(), 0.0F));
  return launch(block_sums, 2, kThreads, values.data(), with_barrier) == cudaSuccess && values == expected;
}

__global__ void do_nothing() {}

__global__ void shuffle_below(unsigned lanes) {
  if (threadIdx.x < lanes) __shfl_xor_sync(~0U, 1.0F, 1);
}

__global__ void wait_in_one_warp() {
  if (threadIdx.x < 32) __syncthreads();
}

__global__ void wait_apart() {
  if (threadIdx.x < 32) __syncthreads();
  if (threadIdx.x >= 32) __syncthreads();
}

__global__ void copy_four(float* from, float* to) { *reinterpret_cast<float4*>(to) = *reinterpret_cast<float4*>(from); }

class Emulator : public testing::TestWithParam<std::string> {
  void SetUp() override { setenv("RINGSIDE_EMULATOR_ORDER", GetParam().c_str(), 1); }
};

TEST_P(Emulator, RunsEachThreadOnce) {
  std::vector<int> visits(2 * 3 * 4 * 5 * 7 * 3);
  ASSERT_EQ(launch(count_visits, {2, 3, 4}, {5, 7, 3}, visits.data()), cudaSuccess);
  EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
}

TEST_P(Emulator, KeepsTheChosenOrder) {
  unsigned last = 1;
  ASSERT_EQ(launch(sign_last, 3, 40, &last), cudaSuccess);
  EXPECT_EQ(last, GetParam() == "forward" ? 119 : 0);
}

TEST_P(Emulator, AMissingBarrierChangesTheAnswer) {
  EXPECT_TRUE(sums_are_right(1, true));
  EXPECT_FALSE(sums_are_right(1, false));
}

TEST_P(Emulator, HostThreadsLaunchAtOnce) {
  std::vector<std::jthread> hosts(4);
  for (int host = 0; host < 4; ++host) {
    hosts[host] = std::jthread([host] {
      for (int round = 0; round < 200; ++round) ASSERT_TRUE(sums_are_right(host * 1000 + round, true));
    });
  }
}

TEST_P(Emulator, RefusesTheShapesThatCudaRefuses) {
  for (const dim3 grid : {dim3(0), dim3(1, 0), dim3(1, 1, 0), dim3(1U << 31), dim3(1, 65536), dim3(1, 1, 65536)})
    EXPECT_EQ(launch(do_nothing, grid, 1), cudaErrorInvalidConfiguration);
  for (const dim3 block : {dim3(0), dim3(1025), dim3(33, 32), dim3(1, 1, 65)})
    EXPECT_EQ(launch(do_nothing, 1, block), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(do_nothing, {1, 65535}, 1), cudaSuccess);
  EXPECT_EQ(launch(do_nothing, 1, {4, 4, 64}), cudaSuccess);
}

TEST_P(Emulator, RefusesDivergence) {
  EXPECT_EQ(launch(shuffle_below, 1, 64, 32U), cudaSuccess);
  EXPECT_DEATH(launch(shuffle_below, 1, 64, 48U), "only part of a warp");
  EXPECT_DEATH(launch(shuffle_below, 1, 48, 48U), "only part of a warp");
  EXPECT_DEATH(launch(wait_in_one_warp, 1, 64), "only part of a block");
  EXPECT_DEATH(launch(wait_apart, 1, 64), "different barriers");
}

TEST_P(Emulator, RefusesMisalignedVectors) {
  alignas(16) float values[12] = {1, 2, 3, 4};
  ASSERT_EQ(launch(copy_four, 1, 1, &values[0], &values[4]), cudaSuccess);
  EXPECT_EQ(values[7], 4);
  EXPECT_DEATH(launch(copy_four, 1, 1, &values[2], &values[8]), "");
  EXPECT_DEATH(launch(copy_four, 1, 1, &values[0], &values[6]), "");
}

INSTANTIATE_TEST_SUITE_P(Order, Emulator, testing::Values("forward", "backward"),
                         [](const auto& order) { return order.param; });

TEST(EmulatedBfloat16, RoundsTiesToEven) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(257, 259);
  EXPECT_EQ(__bfloat162float(pair.x), 256);
  EXPECT_EQ(__bfloat162float(pair.y), 260);
  EXPECT_TRUE(isnan(__bfloat162float(__float2bfloat16(__uint_as_float(0x7f800001)))));
}

}  // namespace
