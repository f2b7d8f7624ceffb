#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

/// A thread with a queue. Streams are never freed, so that a stale handle can be recognised.
struct CUstream_st {  // NOLINT(readability-identifier-naming): what cudaStream_t points to
  int device = 0;
  int priority = 0;
  bool destroyed = false;
  /// NCCL has taken a call for this stream, and has not yet said that it is queued.
  std::atomic<bool> awaiting_nccl = false;
  bool capturing = false;

  std::mutex mutex;
  std::condition_variable changed;
  /// The front one is running.
  std::deque<std::function<void()>> work;
};

namespace standin {

/// The device that this thread has set. CUDA would quietly use device 0 for a thread that has set none.
int current_device();
void set_current_device(int ordinal);

cudaStream_t make_stream();
/// Checks that work may be given to this stream now, by this thread.
void check_stream(cudaStream_t stream);
void push(cudaStream_t stream, std::function<void()> work);
void wait_for_all_streams();
bool on_stream_thread();

}  // namespace standin
