#include "tests/standins/streams.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/standins/world.hpp"

namespace standin {
namespace {

thread_local int device_of_thread = -1;
thread_local bool is_stream_thread = false;

struct Registry {
  std::mutex mutex;
  std::vector<cudaStream_t> streams;
};

Registry& registry() {
  // Like the real runtime, it waits for the device as the process exits.
  static auto* all = (std::atexit(wait_for_all_streams), new Registry);
  return *all;
}

std::vector<cudaStream_t> all_streams() {
  const std::lock_guard lock(registry().mutex);
  return registry().streams;
}

void serve(cudaStream_t stream) {
  is_stream_thread = true;
  std::unique_lock lock(stream->mutex);
  for (;;) {
    stream->changed.wait(lock, [&] { return !stream->work.empty(); });
    const std::function<void()>& work = stream->work.front();
    lock.unlock();
    work();
    lock.lock();
    stream->work.pop_front();
    stream->changed.notify_all();
  }
}

}  // namespace

int current_device() {
  require(device_of_thread >= 0, "a thread used CUDA without calling cudaSetDevice");
  return device_of_thread;
}

void set_current_device(int ordinal) { device_of_thread = ordinal; }

cudaStream_t make_stream() {
  auto* stream = new CUstream_st;
  stream->device = current_device();
  std::thread(serve, stream).detach();
  const std::lock_guard lock(registry().mutex);
  return registry().streams.emplace_back(stream);
}

void check_stream(cudaStream_t stream) {
  require(stream != nullptr && stream != cudaStreamLegacy && stream != cudaStreamPerThread,
          "the default stream was used");
  const auto streams = all_streams();
  require(std::count(streams.begin(), streams.end(), stream) == 1 && !stream->destroyed, "a stream is not a live one");
  require(stream->device == current_device(), "a stream belongs to another device than the thread's");
  require(!stream->awaiting_nccl, "a stream was used while an NCCL call on it was still in progress");
}

void push(cudaStream_t stream, std::function<void()> work) {
  require(!stream->capturing, "work was captured into a graph");
  const std::lock_guard lock(stream->mutex);
  stream->work.push_back(std::move(work));
  stream->changed.notify_all();
}

void wait_for_all_streams() {
  for (cudaStream_t stream : all_streams()) {
    std::unique_lock lock(stream->mutex);
    stream->changed.wait(lock, [&] { return stream->work.empty(); });
  }
}

bool on_stream_thread() { return is_stream_thread; }

}  // namespace standin
