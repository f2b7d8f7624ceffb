// Stands in for libcudart: devices, memory, streams and events.

#include <cuda_runtime_api.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "tests/standins/memory.hpp"
#include "tests/standins/streams.hpp"
#include "tests/standins/world.hpp"

using namespace standin;
using Clock = std::chrono::steady_clock;

struct CUevent_st {  // NOLINT(readability-identifier-naming): what cudaEvent_t points to
  int device;
  bool timed;
  /// Its latest recording. A wait keeps the one that it found, whatever is recorded later.
  std::shared_future<Clock::time_point> moment{};

  [[nodiscard]] bool complete() const {
    return !moment.valid() || moment.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
};

namespace {

/// In CUDA a lower number is a higher priority, and 0 is both the lowest and the default.
constexpr int kGreatestPriority = -5;

int driver_version() { return std::stoi(setting("STANDIN_DRIVER", std::to_string(CUDART_VERSION))); }

bool is_ordinal(int ordinal) { return ordinal >= 0 && ordinal < static_cast<int>(gpus_by_ordinal().size()); }

/// With STANDIN_FAR_MS, a copy takes that much longer if its pages are really on another node than the GPU.
bool is_far(const void* pointer, int device) {
  int node = 0;
  return !setting("STANDIN_FAR_MS").empty() && syscall(SYS_move_pages, 0, 1, &pointer, nullptr, &node, 0) == 0 &&
         node != gpus_by_ordinal()[device].numa_node();
}

/// One end of a copy, checked as the copy runs, since memory must stay in place until then.
void* copy_end(const void* pointer, std::size_t bytes, bool on_device, int device) {
  if (on_device) return backing(pointer, bytes, device);
  require(is_registered(pointer, bytes), "an asynchronous copy used host memory that is not registered");
  return const_cast<void*>(pointer);
}

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorIllegalAddress:
      return "illegal address";
    default:
      return "a stand-in's error";
  }
}

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  STANDIN_CALL(cudaError_t);
  *version = driver_version();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  STANDIN_CALL(cudaError_t);
  if (driver_version() / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = static_cast<int>(gpus_by_ordinal().size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* bus_id) {
  STANDIN_CALL(cudaError_t);
  for (*device = 0; is_ordinal(*device); ++*device) {
    if (strcasecmp(gpus_by_ordinal()[*device].bus_id(4).c_str(), bus_id) == 0) return cudaSuccess;
  }
  return cudaErrorInvalidDevice;
}

cudaError_t cudaSetDevice(int device) {
  STANDIN_CALL(cudaError_t);
  if (!is_ordinal(device)) return cudaErrorInvalidDevice;
  set_current_device(device);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  STANDIN_CALL(cudaError_t);
  if (!is_ordinal(device)) return cudaErrorInvalidDevice;
  *properties = {};
  gpus_by_ordinal()[device].name.copy(properties->name, sizeof properties->name - 1);
  properties->multiProcessorCount = 2;  // Few, so that even small arrays make threads stride.
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  STANDIN_CALL(cudaError_t);
  *pointer = allocate(bytes);
  return *pointer != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* pointer) {
  STANDIN_CALL(cudaError_t);
  wait_for_all_streams();
  release(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  STANDIN_CALL(cudaError_t);
  *free = free_bytes();
  *total = total_bytes();
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* start, std::size_t bytes, unsigned /*flags*/) {
  STANDIN_CALL(cudaError_t);
  current_device();
  if (bytes == 0) return cudaErrorInvalidValue;
  return register_host(start, bytes) ? cudaSuccess : cudaErrorHostMemoryAlreadyRegistered;
}

cudaError_t cudaHostUnregister(void* start) {
  STANDIN_CALL(cudaError_t);
  current_device();
  return unregister_host(start) ? cudaSuccess : cudaErrorHostMemoryNotRegistered;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  const bool to_device = is_device_pointer(to);
  const bool from_device = is_device_pointer(from);
  require(kind == cudaMemcpyDefault || kind == (from_device ? 2 : 0) + (to_device ? 1 : 0), "a copy's kind is wrong");
  if (!from_device && !is_registered(from, bytes) && !setting("STANDIN_PAGEABLE").empty()) {
    // CUDA takes its own copy of pageable memory before it returns.
    push(stream, [=, held = std::string(static_cast<const char*>(from), bytes)] {
      std::memcpy(backing(to, bytes, stream->device), held.data(), bytes);
    });
    return cudaSuccess;
  }
  push(stream, [=] {
    if (!from_device && is_far(from, stream->device))
      std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(setting("STANDIN_FAR_MS"))));
    std::memcpy(copy_end(to, bytes, to_device, stream->device), copy_end(from, bytes, from_device, stream->device),
                bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  STANDIN_CALL(cudaError_t);
  require(flags == cudaStreamNonBlocking, "a stream synchronises with the default stream");
  *stream = make_stream();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  STANDIN_CALL(cudaError_t);
  current_device();
  *least = 0;
  *greatest = kGreatestPriority;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  STANDIN_CALL(cudaError_t);
  require(flags == cudaStreamNonBlocking, "a stream synchronises with the default stream");
  require(priority >= kGreatestPriority && priority <= 0, "a stream's priority is out of range, and would be clamped");
  *stream = make_stream();
  (*stream)->priority = priority;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  stream->destroyed = true;
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  push(stream, [=] { function(argument); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  STANDIN_CALL(cudaError_t);
  *event = new CUevent_st{current_device(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  STANDIN_CALL(cudaError_t);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  require(event->device == stream->device, "an event was recorded on another device's stream");
  const auto moment = std::make_shared<std::promise<Clock::time_point>>();
  event->moment = moment->get_future();
  push(stream, [moment] { moment->set_value(Clock::now()); });
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  if (event->moment.valid()) push(stream, [moment = event->moment] { moment.wait(); });
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  STANDIN_CALL(cudaError_t);
  current_device();
  require(last_error == cudaSuccess, "a query left its result for another caller of cudaGetLastError to find");
  return last_error = event->complete() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  STANDIN_CALL(cudaError_t);
  if (!start->moment.valid() || !end->moment.valid() || !start->timed || !end->timed || start->device != end->device) {
    return cudaErrorInvalidResourceHandle;
  }
  if (!start->complete() || !end->complete()) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(end->moment.get() - start->moment.get()).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  return std::exchange(stream->capturing, true) ? cudaErrorIllegalState : cudaSuccess;
}

/// Only empty captures are possible here, and they give no graph.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  *graph = nullptr;
  return std::exchange(stream->capturing, false) ? cudaSuccess : cudaErrorIllegalState;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  *status = stream->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
