#include "platform/device/cuda/cuda_stream.hpp"

#include <cublas_v2.h>

#include <array>
#include <atomic>
#include <optional>

#include <ringside/error.hpp>

#include "platform/base/clock.hpp"
#include "platform/device/cuda/grid.hpp"
#include "platform/device/event_pool.hpp"

namespace ringside::device {
namespace {

class CudaEvent final : public detail::EventBackend {
 public:
  static cudaEvent_t handle_of(detail::EventBackend& event) {
    auto* own = dynamic_cast<CudaEvent*>(&event);
    if (own == nullptr) throw Error("an event from the CPU device cannot be used on a GPU");
    return own->event_;
  }

  CudaEvent(std::shared_ptr<CudaDevice> device, unsigned flags) : device_(std::move(device)) {
    device_->select();
    device_->check(cudaEventCreateWithFlags(&event_, flags), "cudaEventCreateWithFlags");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  ~CudaEvent() override {
    device_->release("cudaEventDestroy", [this] { return cudaEventDestroy(event_); });
  }

  bool done() override {
    const bool reached = device_->reached(event_);
    // Also when it is complete: a collective that fails lets its stream run on, over garbage.
    device_->check_async_errors();
    return reached;
  }

  /// Polls, because a blocking wait could not notice a dead peer.
  void synchronize() override {
    for (const base::Backoff backoff; !done();) backoff.pause();
  }

  double seconds_since(EventBackend& earlier) override {
    float milliseconds = 0;
    device_->check(cudaEventElapsedTime(&milliseconds, handle_of(earlier), event_), "cudaEventElapsedTime");
    return static_cast<double>(milliseconds) / 1000;
  }

 private:
  std::shared_ptr<CudaDevice> device_;
  cudaEvent_t event_ = nullptr;
};

/// A task, kept until CUDA has called it.
struct HostCall {
  static void run(void* argument) {
    auto& call = *static_cast<HostCall*>(argument);
    try {
      if (!call.device->lost()) call.task();
    } catch (...) {
      call.device->fail(std::current_exception());
    }
    call.pending = false;
  }

  CudaDevice* device = nullptr;
  Task task;
  std::atomic<bool> pending = false;
};

class CudaStream final : public detail::StreamBackend {
 public:
  CudaStream(std::shared_ptr<CudaDevice> device, StreamPriority priority) : device_(std::move(device)) {
    device_->select();
    if (priority == StreamPriority::kUsual) {
      device_->check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
      return;
    }
    int least = 0;
    int greatest = 0;
    device_->check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
    device_->check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, greatest),
                   "cudaStreamCreateWithPriority");
  }
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;

  ~CudaStream() override {
    const bool released = device_->release("cudaStreamDestroy", [this] {
      record().synchronize();
      if (blas_ != nullptr) check_blas(cublasDestroy(blas_), "cublasDestroy");
      return cudaStreamDestroy(stream_);
    });
    if (!released) static_cast<void>(calls_.release());  // CUDA may yet call them.
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    device_->select();
    device_->check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "cudaMemcpyAsync");
  }

  void launch(const Kernel& kernel) override {
    device_->select();
    std::visit([this](const auto& alternative) { start(alternative); }, kernel);
  }

  void enqueue(const Task& task) override {
    HostCall& call = calls_->ring[calls_->next++ % calls_->ring.size()];
    for (const base::Backoff backoff; call.pending; backoff.pause()) device_->check_async_errors();
    device_->select();
    call.device = device_.get();
    call.task = task;
    call.pending = true;
    device_->check(cudaLaunchHostFunc(stream_, HostCall::run, &call), "cudaLaunchHostFunc");
  }

  Event record() override { return record_from(events_); }

  Event record_untimed() {
    if (!untimed_events_)
      untimed_events_.emplace([this] { return std::make_shared<CudaEvent>(device_, cudaEventDisableTiming); });
    return record_from(*untimed_events_);
  }

  void wait(const Event& event) override {
    device_->select();
    device_->check(cudaStreamWaitEvent(stream_, native_event(event), 0), "cudaStreamWaitEvent");
  }

  /// The caller is about to make CUDA calls of its own, so its thread needs the device.
  [[nodiscard]] void* native_handle() const override {
    device_->select();
    return stream_;
  }

 private:
  struct HostCalls {
    std::shared_ptr<CudaDevice> device;
    std::array<HostCall, 256> ring{};
    std::size_t next = 0;
  };

  Event record_from(EventPool<CudaEvent>& pool) {
    std::shared_ptr<CudaEvent> event = pool.take();
    device_->select();
    device_->check(cudaEventRecord(CudaEvent::handle_of(*event), stream_), "cudaEventRecord");
    return detail::Handles::event(std::move(event));
  }

  void check_blas(cublasStatus_t status, const char* call) {
    if (status != CUBLAS_STATUS_SUCCESS) device_->fail_with(call, cublasGetStatusString(status));
  }

  void start(const Gemm& gemm) {
    if (blas_ == nullptr) {
      check_blas(cublasCreate(&blas_), "cublasCreate");
      check_blas(cublasSetStream(blas_, stream_), "cublasSetStream");
    }
    const auto order = [](bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto size = [](std::size_t value) { return static_cast<int>(value); };
    const float one = 1;
    const float zero = 0;
    // cuBLAS is column-major, and so sees each matrix transposed: ask it for c' = b' a'.
    check_blas(
        cublasSgemm(blas_, order(gemm.transpose_b), order(gemm.transpose_a), size(gemm.n), size(gemm.m), size(gemm.k),
                    &one, gemm.b, size(gemm.b_stride()), gemm.a, size(gemm.a_stride()), &zero, gemm.c, size(gemm.n)),
        "cublasSgemm");
  }

  template <class OwnKernel>
  void start(OwnKernel kernel) {
    const kernels::Grid grid = kernels::grid_for(kernel, device_->multiprocessors());
    if (grid.x == 0 || grid.y == 0) return;  // CUDA refuses an empty grid.
    std::array<void*, 1> arguments{&kernel};
    device_->check(cudaLaunchKernel(kernels::entry_point<OwnKernel>(), dim3(grid.x, grid.y),
                                    dim3(kernels::kThreadsPerBlock), arguments.data(), 0, stream_),
                   "cudaLaunchKernel");
  }

  std::shared_ptr<CudaDevice> device_;
  cudaStream_t stream_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  EventPool<CudaEvent> events_{[this] { return std::make_shared<CudaEvent>(device_, cudaEventDefault); }};
  /// Only streams that run collectives have them.
  std::optional<EventPool<CudaEvent>> untimed_events_;
  std::unique_ptr<HostCalls> calls_{new HostCalls{device_}};
};

}  // namespace

std::unique_ptr<detail::StreamBackend> make_cuda_stream(std::shared_ptr<CudaDevice> device, StreamPriority priority) {
  return std::make_unique<CudaStream>(std::move(device), priority);
}

Event record_untimed_event(Stream& stream) {
  auto* own = dynamic_cast<CudaStream*>(&backend_of(stream));
  if (own == nullptr) throw Error("a stream of the CPU device cannot be used on a GPU");
  return own->record_untimed();
}

cudaEvent_t native_event(const Event& event) { return CudaEvent::handle_of(*backend_of(event)); }

}  // namespace ringside::device
