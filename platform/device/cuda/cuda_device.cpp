#include "platform/device/cuda/cuda_device.hpp"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/device/cuda/cuda_stream.hpp"
#include "platform/device/cuda/grid.hpp"

namespace ringside::device {
namespace {

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

/// What to do about a failure to open a GPU.
std::string advice(cudaError_t status) {
  int driver = 0;
  switch (status) {
    case cudaErrorInsufficientDriver:
      if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "CUDA finds no NVIDIA driver";
      return fmt::format(
          "the driver is too old: it supports CUDA {} and Ringside was built with {}; update one or "
          "rebuild the other",
          version_text(driver), version_text(CUDART_VERSION));
    case cudaErrorDevicesUnavailable:
      return "it is busy: another process holds it in exclusive mode (see nvidia-smi)";
    case cudaErrorMemoryAllocation:
      return "it is out of memory: see nvidia-smi for what is using it";
    case cudaErrorNoDevice:
    case cudaErrorInvalidDevice:
      return "CUDA does not see it: check CUDA_VISIBLE_DEVICES, and set CUDA_DEVICE_ORDER=PCI_BUS_ID";
    case cudaErrorNoKernelImageForDevice:
      return "this build has no code for it: add its architecture to CMAKE_CUDA_ARCHITECTURES";
    default:
      return "CUDA could not start on it";
  }
}

void check_opening(cudaError_t status, const char* call, const std::string& address) {
  if (status == cudaSuccess) return;
  throw Error(fmt::format("cannot use GPU {}: {} ({}: {})", address, advice(status), call, cudaGetErrorString(status)));
}

}  // namespace

CudaDevice::CudaDevice(const topology::PciAddress& address) : address_(address.to_string()) {
  int count = 0;
  check_opening(cudaGetDeviceCount(&count), "cudaGetDeviceCount", address_);
  check_opening(cudaDeviceGetByPCIBusId(&ordinal_, address_.c_str()), "cudaDeviceGetByPCIBusId", address_);
  // From CUDA 12 this makes the context, so a busy or full GPU fails here.
  check_opening(cudaSetDevice(ordinal_), "cudaSetDevice", address_);
  cudaDeviceProp properties{};
  check_opening(cudaGetDeviceProperties(&properties, ordinal_), "cudaGetDeviceProperties", address_);
  name_ = properties.name;
  multiprocessors_ = properties.multiProcessorCount;
  // CUDA loads a kernel at its first launch, and may wait for the whole device to do so: for ever, if a collective is
  // running that needs this rank. Asking for a kernel's attributes loads it now.
  cudaFuncAttributes attributes{};
#define RINGSIDE_LOAD(Name)                                                                                         \
  check_opening(cudaFuncGetAttributes(&attributes, kernels::entry_point<kernels::Name>()), "cudaFuncGetAttributes", \
                address_);
  RINGSIDE_FOR_EACH_KERNEL(RINGSIDE_LOAD)
#undef RINGSIDE_LOAD
}

Buffer CudaDevice::allocate(std::size_t bytes) {
  select();
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // The device is still usable, so other libraries should not find this.
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    throw Error(fmt::format("GPU {} is out of memory: {} bytes wanted, {} of {} MiB free", address_, bytes, free >> 20,
                            total >> 20));
  }
  check(status, "cudaMalloc");
  peak_bytes_ = std::max(peak_bytes_.load(), allocated_bytes_ += bytes);
  const auto release = [device = shared_from_this(), bytes](void* pointer) {
    device->allocated_bytes_ -= bytes;
    device->release("cudaFree", [&] { return cudaFree(pointer); });
  };
  return {std::shared_ptr<void>(memory, release), bytes};
}

void CudaDevice::pin(PinnedBuffer& memory) {
  select();
  void* start = memory.buffer.data();
  const std::size_t bytes = memory.buffer.bytes();
  // No fallback here: copies with pageable memory block the caller, with no deadline.
  const cudaError_t status = cudaHostRegister(start, bytes, cudaHostRegisterPortable);
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    throw Error(fmt::format("cannot pin {} bytes for GPU {} (cudaHostRegister: {})", bytes, address_,
                            cudaGetErrorString(status)));
  }
  // Pages that the GPU may still reach are never unmapped.
  const auto release = [device = shared_from_this(), pages = new Buffer(std::move(memory.buffer))](void* pointer) {
    if (device->release("cudaHostUnregister", [&] { return cudaHostUnregister(pointer); })) delete pages;
  };
  memory.buffer = {std::shared_ptr<void>(start, release), bytes};
  memory.status.pinned = true;
}

std::unique_ptr<detail::StreamBackend> CudaDevice::make_stream(const std::string& /*name*/, StreamPriority priority) {
  return make_cuda_stream(shared_from_this(), priority);
}

void CudaDevice::open_range(const char* name) { nvtxRangePushA(name); }

void CudaDevice::close_range() { nvtxRangePop(); }

void CudaDevice::select() {
  throw_if_failed();
  check(cudaSetDevice(ordinal_), "cudaSetDevice");
}

std::function<void()> CudaDevice::selector() const {
  return [ordinal = ordinal_] { static_cast<void>(cudaSetDevice(ordinal)); };
}

Event CudaDevice::record_untimed(Stream& stream) { return record_untimed_event(stream); }

bool CudaDevice::is_capturing(Stream& stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream.native_handle()), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void CudaDevice::fail(const std::exception_ptr& error) {
  const std::lock_guard lock(error_mutex_);
  if (!error_) error_ = error;
  failed_ = true;
}

bool CudaDevice::reached(const Event& event) { return reached(native_event(event)); }

bool CudaDevice::reached(cudaEvent_t event) {
  select();
  const cudaError_t status = cudaEventQuery(event);
  if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
  // Otherwise the program's next check of a kernel launch could take "not ready" for its own failure.
  if (cudaPeekAtLastError() == cudaErrorNotReady) static_cast<void>(cudaGetLastError());
  return status == cudaSuccess;
}

void CudaDevice::watch(AsyncErrorSource& source) {
  const std::lock_guard lock(error_sources_mutex_);
  error_sources_.push_back(&source);
}

void CudaDevice::unwatch(AsyncErrorSource& source) {
  const std::lock_guard lock(error_sources_mutex_);
  std::erase(error_sources_, &source);
}

void CudaDevice::check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) fail_with(call, cudaGetErrorString(status));
}

void CudaDevice::fail_with(const char* call, const char* reason) {
  fail(std::make_exception_ptr(Error(fmt::format("GPU {} failed ({}: {})", address_, call, reason))));
  const std::lock_guard lock(error_mutex_);
  std::rethrow_exception(error_);
}

void CudaDevice::throw_if_failed() {
  if (!failed_) return;
  const std::lock_guard lock(error_mutex_);
  std::rethrow_exception(error_);
}

void CudaDevice::check_async_errors() {
  throw_if_failed();
  const std::lock_guard lock(error_sources_mutex_);
  for (AsyncErrorSource* source : error_sources_) source->check();
}

extern "C" const auto ringside_plugin =
    kCudaPlugin.entry([](const topology::PciAddress& address) -> std::shared_ptr<detail::DeviceBackend> {
      return std::make_shared<CudaDevice>(address);
    });

}  // namespace ringside::device
