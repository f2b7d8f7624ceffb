#pragma once

// CUDA graphs, as the replayer needs them.

#include <deque>
#include <functional>
#include <memory>

#include <ringside/torch/detail/bridge.hpp>

#ifdef RINGSIDE_TORCH_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#endif

namespace ringside::torch::detail {

/// Graphs that share one pool of memory, so only one may run at a time. Use it with the compute stream current.
class Graphs {
 public:
  virtual ~Graphs() = default;

  /// From here to `end`, this thread's operations are recorded instead of run.
  virtual void begin() = 0;
  /// Returns the new graph's number.
  virtual std::size_t end() = 0;
  /// Ends a graph that an exception cut short. Nothing may be launched afterwards.
  virtual void abandon() = 0;
  virtual void launch(std::size_t graph) = 0;
  /// Whether the device has as much memory free again as the graphs hold.
  [[nodiscard]] virtual bool leaves_room() const = 0;
};

using MakeGraphs = std::function<std::unique_ptr<Graphs>()>;

#ifdef RINGSIDE_TORCH_CUDA

/// Of LibTorch's allocations on this thread's GPU.
inline auto allocator_statistics() {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(c10::cuda::current_device());
}

class CudaGraphs final : public Graphs {
 public:
  /// The pool cannot use what plain passes have left in LibTorch's cache, so that goes back to the driver first.
  CudaGraphs() { c10::cuda::CUDACachingAllocator::emptyCache(); }
  CudaGraphs(const CudaGraphs&) = delete;
  CudaGraphs& operator=(const CudaGraphs&) = delete;
  ~CudaGraphs() override = default;

  void begin() override {
    open_ = std::make_unique<at::cuda::CUDAGraph>();
    // Thread-local, because the loader and the watchdog go on calling CUDA from their own threads.
    open_->capture_begin(pool_, cudaStreamCaptureModeThreadLocal);
    // A wait for the GPU would ruin the capture. With this LibTorch throws first, and the capture ends cleanly.
    c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
  }

  std::size_t end() override {
    c10::cuda::warning_state().set_sync_debug_mode(sync_debug_mode_);
    open_->capture_end();
    graphs_.push_back(std::move(open_));
    return graphs_.size() - 1;
  }

  void abandon() override {
    if (!open_) return;
    try {
      end();
    } catch (const c10::Error&) {
      recover();
    }
  }

  void launch(std::size_t graph) override { graphs_[graph]->replay(); }

  [[nodiscard]] bool leaves_room() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    const auto held = static_cast<double>(allocator_statistics().reserved_bytes[0].current);
    return static_cast<double>(free) > 1.25 * held;  // Another shape's tensors may not pack as well.
  }

 private:
  /// When CUDA has refused a capture, LibTorch's allocator and generator still take it to be under way.
  void recover() {
    static_cast<void>(open_.release());  // The allocators' filters point to it.
    static_cast<void>(cudaGetLastError());
    try {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), pool_);
    } catch (const c10::Error&) {
      // After 2.11, LibTorch has done this itself.
    }
    c10::cuda::CUDACachingAllocator::releasePool(c10::cuda::current_device(), pool_);
    // Only the end of a sound capture resets the generator.
    const at::Tensor anything = at::empty({1}, at::kCUDA);
    pool_ = at::cuda::graph_pool_handle();
    begin();
    anything.zero_();
    end();
  }

  decltype(at::cuda::graph_pool_handle()) pool_ = at::cuda::graph_pool_handle();
  c10::cuda::SyncDebugMode sync_debug_mode_ = c10::cuda::warning_state().get_sync_debug_mode();
  std::unique_ptr<at::cuda::CUDAGraph> open_;
  std::vector<std::unique_ptr<at::cuda::CUDAGraph>> graphs_;
};

#endif

/// Empty for a device that has no graphs.
inline MakeGraphs graphs_of([[maybe_unused]] const Device& device) {
#ifdef RINGSIDE_TORCH_CUDA
  if (device.is_cuda()) return [] { return std::make_unique<CudaGraphs>(); };
#endif
  return {};
}

/// The most that LibTorch has had allocated on a GPU at once.
inline std::uint64_t peak_bytes_of([[maybe_unused]] Device& device) {
#ifdef RINGSIDE_TORCH_CUDA
  const OnComputeStream stream(device);
  if (device.is_cuda() && c10::cuda::CUDACachingAllocator::get()->initialized())
    return allocator_statistics().allocated_bytes[0].peak;
#endif
  return 0;
}

}  // namespace ringside::torch::detail
