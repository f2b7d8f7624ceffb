#include "tests/emulator/emulator.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

namespace emulator {

constinit thread_local Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

using boost::context::fiber;

/// Not a power of two, or the tops of all the stacks would compete for the same few lines of the cache.
constexpr std::size_t kStackBytes = (128 << 10) + 1280;

enum class State { kDone, kAtShuffle, kAtBarrier };

struct Thread {
  Dim3 index;
  unsigned lane = 0;
  State state = State::kDone;
  /// Where it goes on from, while it waits.
  fiber rest;
  int barrier_line = 0;
  unsigned source_lane = 0;
  std::uint64_t offered = 0;
  std::uint64_t received = 0;
};

std::uint64_t volume(Dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

Dim3 place_in(Dim3 size, std::uint64_t index) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

bool order_is_backward() {
  const char* setting = std::getenv("RINGSIDE_EMULATOR_ORDER");
  const std::string_view order = setting != nullptr ? setting : "forward";
  require(order == "forward" || order == "backward", "RINGSIDE_EMULATOR_ORDER must be forward or backward");
  return order == "backward";
}

std::size_t count_in(std::span<const Thread> threads, State state) {
  return std::ranges::count(threads, state, &Thread::state);
}

/// Schedules the threads of one launch.
class Scheduler {
 public:
  Scheduler(Dim3 block, const std::function<void()>& kernel) : kernel_(kernel), threads_(volume(block)) {
    for (unsigned i = 0; i < threads_.size(); ++i) {
      threads_[i].index = place_in(block, i);
      threads_[i].lane = i % kWarpSize;
    }
  }

  [[nodiscard]] std::uint64_t in_order(std::uint64_t turn, std::uint64_t count) const {
    return backward_ ? count - 1 - turn : turn;
  }

  void run_block() {
    const std::size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
    for (std::size_t turn = 0; turn < warps; ++turn) {
      start(warp(in_order(turn, warps)));
      run_to_barrier(warp(in_order(turn, warps)));
    }
    while (count_in(threads_, State::kAtBarrier) > 0) {
      for (const Thread& thread : threads_) {
        require(thread.state == State::kAtBarrier, "only part of a block reached a barrier");
        require(thread.barrier_line == threads_[0].barrier_line, "a block's threads wait at different barriers");
      }
      for (std::size_t turn = 0; turn < warps; ++turn) {
        resume(warp(in_order(turn, warps)));
        run_to_barrier(warp(in_order(turn, warps)));
      }
    }
  }

  [[nodiscard]] Thread& running() const { return *running_; }

  /// Called by the running thread. Returns when the scheduler next resumes it.
  void pause(State state) {
    running_->state = state;
    switch_to_scheduler();
  }

 private:
  std::span<Thread> warp(std::size_t index) {
    const std::span<Thread> rest = std::span(threads_).subspan(index * kWarpSize);
    return rest.first(std::min<std::size_t>(rest.size(), kWarpSize));
  }

  void select(Thread& thread) {
    running_ = &thread;
    threadIdx = thread.index;
    thread.state = State::kDone;  // Unless it pauses.
  }

  void switch_to_scheduler() {
    fiber back = std::move(scheduler_).resume();
    scheduler_ = std::move(back);
  }

  void switch_to(fiber&& thread) {
    fiber rest = std::move(thread).resume();
    running_->rest = std::move(rest);
  }

  /// Lanes run as plain calls on one fiber until one of them pauses. That one keeps the fiber, and the others get
  /// another. So a kernel without barriers and shuffles costs little more than a loop.
  void start(std::span<Thread> lanes) {
    thread_local const boost::context::pooled_fixedsize_stack stacks(kStackBytes);
    unstarted_ = lanes.size();
    while (unstarted_ > 0) {
      switch_to(fiber(std::allocator_arg, boost::context::pooled_fixedsize_stack(stacks), [this, lanes](fiber&& back) {
        scheduler_ = std::move(back);
        while (unstarted_ > 0) {
          select(lanes[in_order(lanes.size() - unstarted_, lanes.size())]);
          --unstarted_;
          kernel_();
        }
        return std::move(scheduler_);
      }));
    }
  }

  void resume(std::span<Thread> lanes) {
    for (std::size_t turn = 0; turn < lanes.size(); ++turn) {
      select(lanes[in_order(turn, lanes.size())]);
      switch_to(std::move(running_->rest));
    }
  }

  /// Completes a warp's shuffles until all its lanes have reached a barrier or their end.
  void run_to_barrier(std::span<Thread> lanes) {
    while (const std::size_t shuffling = count_in(lanes, State::kAtShuffle)) {
      require(shuffling == kWarpSize, "only part of a warp reached a shuffle");
      for (Thread& thread : lanes) thread.received = lanes[thread.source_lane].offered;
      resume(lanes);
    }
  }

  const std::function<void()>& kernel_;
  const bool backward_ = order_is_backward();
  std::vector<Thread> threads_;
  Thread* running_ = nullptr;
  std::size_t unstarted_ = 0;
  /// Where the scheduler goes on from, while a thread runs.
  fiber scheduler_;
};

constinit thread_local Scheduler* current = nullptr;

}  // namespace

void require(bool holds, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "emulator: %s\n", complaint);
  std::abort();
}

bool is_valid_launch(Dim3 grid, Dim3 block) {
  const bool grid_fits = grid.x <= 0x7fffffff && grid.y <= 65535 && grid.z <= 65535;
  const bool block_fits = block.x <= 1024 && block.y <= 1024 && block.z <= 64 && volume(block) <= 1024;
  return grid_fits && block_fits && volume(grid) > 0 && volume(block) > 0;
}

void run(Dim3 grid, Dim3 block, const std::function<void()>& kernel) {
  require(is_valid_launch(grid, block), "CUDA would refuse this launch");
  require(current == nullptr, "a kernel launched another");
  Scheduler scheduler(block, kernel);
  current = &scheduler;
  gridDim = grid;
  blockDim = block;
  for (std::uint64_t turn = 0; turn < volume(grid); ++turn) {
    blockIdx = place_in(grid, scheduler.in_order(turn, volume(grid)));
    scheduler.run_block();
  }
  current = nullptr;
}

unsigned lane() { return current->running().lane; }

void barrier(int line) {
  current->running().barrier_line = line;
  current->pause(State::kAtBarrier);
}

std::uint64_t shuffle(unsigned mask, std::uint64_t offered, unsigned source) {
  require(mask == 0xffffffff, "only shuffles of a whole warp are emulated");
  require(source < kWarpSize, "a shuffle reads from outside its warp");
  Thread& self = current->running();
  self.offered = offered;
  self.source_lane = source;
  current->pause(State::kAtShuffle);
  return self.received;
}

}  // namespace emulator
