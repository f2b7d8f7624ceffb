#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <nccl.h>

#include <array>
#include <future>
#include <thread>

#include "tests/standins/world.hpp"

namespace {

/// One GPU with a stream, a buffer of four floats, and its place in a communicator.
struct Rank {
  explicit Rank(int device) : ordinal(device) {
    cudaSetDevice(ordinal);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, 0);
    cudaMalloc(reinterpret_cast<void**>(&data), sizeof host);
    cudaHostRegister(host.data(), sizeof host, 0);
  }
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank() { cudaHostUnregister(host.data()); }

  void join(const ncclUniqueId& id, int size) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(ncclCommInitRankConfig(&comm, size, id, ordinal, &config));
  }

  void settle(ncclResult_t state) const {
    EXPECT_EQ(state, ncclInProgress);
    while (state == ncclInProgress) ncclCommGetAsyncError(comm, &state);
    EXPECT_EQ(state, ncclSuccess);
  }

  [[nodiscard]] ncclResult_t sum(std::size_t count) const {
    return ncclAllReduce(data, data, count, ncclFloat32, ncclSum, comm, stream);
  }

  bool finishes_within(std::chrono::milliseconds patience = std::chrono::seconds(30)) const {  // NOLINT(*-nodiscard)
    cudaEventRecord(event, stream);
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (cudaEventQuery(event) != cudaSuccess) {
      cudaGetLastError();
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::yield();
    }
    return true;
  }

  int ordinal;
  cudaStream_t stream{};
  cudaEvent_t event{};
  float* data = nullptr;
  std::array<float, 4> host{};
  ncclComm_t comm{};
};

template <class Body>
void on_ranks(int size, Body body) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::vector<std::future<void>> ranks(size);
  for (int ordinal = 0; ordinal < size; ++ordinal) {
    ranks[ordinal] = std::async(std::launch::async, [=] {
      Rank rank(ordinal);
      rank.join(id, size);
      body(rank);
    });
  }
}

template <class Body>
void expect_breach(const char* message, Body body, int size = 1) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto offend = [&](Rank& rank) {
    body(rank);
    rank.finishes_within();
  };
  EXPECT_EXIT(on_ranks(size, offend), testing::ExitedWithCode(standin::kBreachStatus), message);
}

TEST(StandIn, TheHostCannotTouchDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(*static_cast<volatile float*>(Rank(0).data) = 1, "");
}

TEST(StandIn, NumbersDevicesUnlikeThePciBus) {
  int lowest_bus = 0;
  ASSERT_EQ(cudaDeviceGetByPCIBusId(&lowest_bus, "0000:43:00.0"), cudaSuccess);
  EXPECT_NE(lowest_bus, 0);
}

TEST(StandIn, RefusesMisuseOfCuda) {
  expect_breach("default stream", [](Rank& r) { cudaEventRecord(r.event, nullptr); });
  expect_breach("without calling cudaSetDevice",
                [](Rank& r) { std::thread([&] { cudaEventRecord(r.event, r.stream); }).join(); });
  expect_breach("another device than the thread's", [](Rank&) { cudaSetDevice(1); });
  expect_breach("priority is out of range",
                [](Rank& r) { cudaStreamCreateWithPriority(&r.stream, cudaStreamNonBlocking, 1); });
  expect_breach("not registered", [](Rank& r) { cudaMemcpyAsync(r.data, "text", 4, cudaMemcpyDefault, r.stream); });
  expect_breach("outside any live allocation",
                [](Rank& r) { cudaMemcpyAsync(r.data + 1, r.host.data(), 16, cudaMemcpyDefault, r.stream); });
  expect_breach("from a host function", [](Rank& r) {
    cudaLaunchHostFunc(
        r.stream, [](void*) { cudaSetDevice(0); }, nullptr);
  });
  expect_breach("default stream", [](Rank& r) {
    cublasHandle_t handle{};
    cublasCreate(&handle);
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, r.host.data(), r.data, 1, r.data, 1, r.host.data(), r.data,
                1);
  });
}

TEST(StandIn, RefusesMisuseOfNccl) {
  expect_breach("still in progress", [](Rank& r) { static_cast<void>(r.sum(1)); });
  expect_breach("before ncclCommFinalize", [](Rank& r) { ncclCommDestroy(r.comm); });
  expect_breach("a context on another GPU", [](Rank& r) {
    cudaSetDevice(1);
    ncclCommAbort(r.comm);
  });
  expect_breach("raced with NCCL's threads", [](Rank& r) {
    setenv("NCCL_ALGO", "ring", 1);
    ncclCommAbort(r.comm);
  });
  expect_breach("after ncclCommAbort", [](Rank& r) {
    ncclCommAbort(r.comm);
    static_cast<void>(r.sum(1));
  });
  expect_breach(
      "calls do not match: an all-reduce of . of type", [](Rank& r) { r.settle(r.sum(1 + r.ordinal)); }, 2);
}

TEST(StandIn, PassesGroupedSendsRoundARing) {
  on_ranks(3, [](Rank& rank) {
    rank.host[0] = static_cast<float>(rank.ordinal);
    cudaMemcpyAsync(rank.data, rank.host.data(), 16, cudaMemcpyHostToDevice, rank.stream);
    ncclGroupStart();
    ncclSend(rank.data, 1, ncclFloat32, (rank.ordinal + 1) % 3, rank.comm, rank.stream);
    ncclRecv(rank.data + 1, 1, ncclFloat32, (rank.ordinal + 2) % 3, rank.comm, rank.stream);
    rank.settle(ncclGroupEnd());
    cudaMemcpyAsync(rank.host.data(), rank.data, 16, cudaMemcpyDeviceToHost, rank.stream);
    ASSERT_TRUE(rank.finishes_within());
    EXPECT_EQ(rank.host[1], (rank.ordinal + 2) % 3);
  });
}

TEST(StandIn, UngroupedSendsBlockEachOtherUntilAborted) {
  on_ranks(2, [](Rank& rank) {
    rank.settle(ncclSend(rank.data, 1, ncclFloat32, 1 - rank.ordinal, rank.comm, rank.stream));
    rank.settle(ncclRecv(rank.data + 1, 1, ncclFloat32, 1 - rank.ordinal, rank.comm, rank.stream));
    EXPECT_FALSE(rank.finishes_within(std::chrono::milliseconds(200)));
    ncclCommAbort(rank.comm);
    EXPECT_TRUE(rank.finishes_within());
  });
}

}  // namespace
